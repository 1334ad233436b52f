"""What transformers makes of chat templates that use more than a message's role and text."""

from datetime import datetime
from typing import Any
from unittest import mock

HELLO = [{"role": "user", "content": "hello"}]
PARTS = [{"role": "user", "content": [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]}]
TOOLS = [{"type": "function", "function": {"name": "café", "parameters": {"type": "object", "required": ["a"]}}}]
CALL = [{"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "f", "arguments": {"a": 1}}}]}]
WITH_TOOLS = (
    "{% if tools is not none %}{{ tools | tojson }}{% endif %}{% if documents is none %}no documents{% endif %}"
)
CASES: list[tuple[str, Any, dict[str, Any]]] = [
    (WITH_TOOLS, HELLO, {}),
    (WITH_TOOLS, HELLO, {"tools": TOOLS, "documents": [{"title": "t"}]}),
    ("{% if enable_thinking is defined and not enable_thinking %}plain{% endif %}.", HELLO, {"enable_thinking": False}),
    (
        "{% for m in messages %}{% if m.content is string %}{{ m.content }}"
        "{% else %}{% for part in m.content %}[{{ part.text }}]{% endfor %}{% endif %}{% endfor %}",
        PARTS,
        {},
    ),
    (
        "{% if messages[0].content is undefined %}no content{% endif %} "
        "{{ messages[0].tool_calls[0].function.arguments | tojson }}",
        CALL,
        {},
    ),
    ("{{ strftime_now('%A %a %B %b %d %-d %e %y %Y %j %H %I %M %S %p %F %T %D %c %x %X %U %w %%') }}", HELLO, {}),
]


def rendered_templates(tokenizer: Any) -> list[dict[str, Any]]:
    with mock.patch("transformers.utils.chat_template_utils.datetime") as clock:
        clock.now.return_value = datetime(2025, 3, 2, 15, 4, 5)
        return [
            {
                "template": template,
                "messages": messages,
                "variables": variables,
                "text": tokenizer.apply_chat_template(messages, chat_template=template, tokenize=False, **variables),
            }
            for template, messages, variables in CASES
        ]
