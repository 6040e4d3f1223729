raise ImportError("this file is excluded, and must not be imported")


def test_lanes():
    assert __name__
