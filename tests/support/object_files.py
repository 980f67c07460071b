"""The format of an object file, and the symbols that it needs from the process that loads it."""

import struct


def _name(table, start):
    return table[start : table.index(b"\0", start)].decode()


def _elf(image):
    machine, headers, count = struct.unpack_from("<18xH20xQ12xH", image)
    sections = [struct.unpack_from("<IIQQQQI", image, headers + 64 * number) for number in range(count)]
    [(*_, start, size, link)] = [section for section in sections if section[1] == 2]  # the symbol table
    symbols = struct.iter_unpack("<IBBHQQ", image[start : start + size])
    needed = {_name(image, sections[link][4] + name) for name, _, _, section, *_ in symbols if name and not section}
    return f"ELF {({62: 'x86-64', 183: 'arm64'})[machine]}", needed


def _mach_o(image):
    [machine], position = struct.unpack_from("<I", image, 4), 32
    while (command := struct.unpack_from("<6I", image, position))[0] != 2:  # up to the symbol table
        position += command[1]
    _, _, start, count, strings, _ = command
    symbols = struct.iter_unpack("<IBBHQ", image[start : start + 16 * count])
    needed = {_name(image, strings + name).removeprefix("_") for name, kind, *_ in symbols if kind == 1}
    return f"Mach-O {({0x1000007: 'x86-64', 0x100000C: 'arm64'})[machine]}", needed


def format_and_needs(image):
    return {b"\x7fELF": _elf, b"\xcf\xfa\xed\xfe": _mach_o}[image[:4]](image)
