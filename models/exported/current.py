"""Archives from the PyTorch that LibTorch comes from."""

# environment: torch
from models.exported._record import write_all

if __name__ == "__main__":
    write_all()
