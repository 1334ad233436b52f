"""Archives from the newest PyTorch that is tested."""

# environment: newest
from models.exported._record import write_all

if __name__ == "__main__":
    write_all()
