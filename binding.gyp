# CMakeLists.txt is the only build description. This file hands over to it, because prebuildify runs node-gyp.
{
  "targets": [
    {
      "target_name": "libtorch_node",
      "type": "none",
      "actions": [
        {
          "action_name": "cmake_js",
          "inputs": ["scripts/gyp-action.mjs"],
          "outputs": ["<(PRODUCT_DIR)/libtorch_node.node"],
          "action": ["node", "<@(_inputs)", "<(PRODUCT_DIR)"]
        }
      ]
    }
  ]
}
