"""What befalls a file's bytes."""


def _one_bit_changed(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "one bit changed": _one_bit_changed,
    "something else": lambda data: b"<html>Not found</html>",
}
