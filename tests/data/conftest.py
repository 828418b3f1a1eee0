import pytest


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, exactly as given: saved("a.csv", "id\\n1\\n")."""

    def save(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
