"""Archives from the oldest PyTorch that is tested."""

# environment: oldest
from models.exported._record import write_all

if __name__ == "__main__":
    write_all()
