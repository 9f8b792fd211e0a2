"""The lines of LIBSVM's data and model files: some numbers, then `index:value` pairs."""

from cpython.conversion cimport PyOS_double_to_string, PyOS_string_to_double
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free
from libc.math cimport NAN, fabs, isfinite
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, strlen

import numpy as np


cdef enum:
    LARGEST_INDEX = 2147483646  # so that the number of columns fits 32 bits
    TOKEN_BYTES = 40  # a separator, an index, a colon and the longest float64


cdef inline bint is_digit(char c) noexcept:
    return c'0' <= c <= c'9'


cdef inline bint is_blank(char c) noexcept:
    return c == c' ' or c == c'\t'


cdef inline bint ends_line(char c) noexcept:
    return c == c'\n' or c == c'\r'


cdef class Scanner:
    """A place in a text. The NUL that ends every bytes object stops each loop."""

    cdef bytes text
    cdef const char* at
    cdef const char* end
    cdef int64_t line

    def __cinit__(self, bytes text not None, int64_t line):
        self.text, self.line = text, line
        self.at = self.text
        self.end = self.at + len(text)

    cdef inline bint ends_token(self, const char* p) noexcept:
        return p == self.end or is_blank(p[0]) or ends_line(p[0]) or p[0] == c'#'

    cdef inline bint has_token(self) noexcept:
        """Move to the line's next token, if it has one."""
        while is_blank(self.at[0]):
            self.at += 1
        return not self.ends_token(self.at)

    cdef inline void next_line(self) noexcept:
        while self.at < self.end and not ends_line(self.at[0]):
            self.at += 1
        if self.at < self.end:
            self.at += 1 + (self.at[0] == c'\r' and self.at[1] == c'\n')
        self.line += 1

    cdef int refuse(self, const char* token, str reason) except -1:
        cdef const char* p = token
        while not self.ends_token(p) and p - token < TOKEN_BYTES:
            p += 1
        raise ValueError(f"line {self.line}: {token[:p - token].decode('utf-8', 'replace')!r} {reason}.")

    cdef inline double number(self) noexcept:
        """The number that ends this token, or NaN."""
        cdef const char* p = self.at + (self.at[0] == c'-' or self.at[0] == c'+')
        cdef char* stop
        cdef double value = 0, unit = 1
        cdef Py_ssize_t n_digits = 0
        while is_digit(p[0]):
            value, n_digits, p = 10 * value + (p[0] - c'0'), n_digits + 1, p + 1
        if p[0] == c'.':
            p += 1
            while is_digit(p[0]):
                value, unit, n_digits, p = 10 * value + (p[0] - c'0'), 10 * unit, n_digits + 1, p + 1
        if n_digits == 0:
            return NAN
        # Integers below 2⁵³ and powers of ten up to 10²² are exact, so their quotient rounds only once.
        if value < 9007199254740992.0 and unit <= 1e22 and self.ends_token(p):
            value = (-value if self.at[0] == c'-' else value) / unit
        else:
            value = PyOS_string_to_double(self.at, &stop, NULL)
            p = stop
        self.at = p
        return value if self.ends_token(p) else NAN

    cdef inline int64_t index(self) except -1:
        cdef const char* token = self.at
        cdef int64_t index = 0
        while is_digit(self.at[0]):
            index = 10 * index + (self.at[0] - c'0')
            if index > LARGEST_INDEX:
                self.refuse(token, f"has an index above the limit of {<int64_t>LARGEST_INDEX}")
            self.at += 1
        if self.at == token or self.at[0] != c':':
            self.refuse(token, "is not of the form index:value")
        self.at += 1
        return index


def parse_lines(bytes text not None, Py_ssize_t n_leading, int64_t first_line, str leading_name):
    """The leading numbers, the CSR parts and each row's line. Empty lines and comments are no rows."""
    cdef Py_ssize_t most_rows = text.count(b"\n") + text.count(b"\r") + 1, most_pairs = text.count(b":")
    arrays = (
        np.empty(min(most_rows * int(n_leading), len(text) // 2 + 1)),
        np.empty(most_pairs),
        np.empty(most_pairs, np.int32),
        np.zeros(most_rows + 1, np.int64),
        np.empty(most_rows, np.int64),
    )
    cdef double[::1] leading = arrays[0], values = arrays[1]
    cdef int32_t[::1] indices = arrays[2]
    cdef int64_t[::1] starts = arrays[3], lines = arrays[4]
    cdef Scanner scanner = Scanner(text, first_line)
    cdef Py_ssize_t n_rows = 0, n_pairs = 0, i
    cdef int64_t index, previous
    cdef const char* token
    cdef double value

    while scanner.at < scanner.end:
        if scanner.has_token():
            PyErr_CheckSignals()
            for i in range(n_leading):
                if not scanner.has_token():
                    raise ValueError(f"line {scanner.line}: a {leading_name} is missing.")
                token = scanner.at
                value = scanner.number()
                if not isfinite(value):
                    scanner.refuse(token, f"is not a {leading_name}, which must be one finite number")
                leading[n_rows * n_leading + i] = value
            previous = -1
            while scanner.has_token():
                token = scanner.at
                index = scanner.index()
                if index <= previous:
                    scanner.refuse(token, f"follows index {previous}, but the indices must ascend")
                value = scanner.number()
                if not isfinite(value):
                    scanner.refuse(token, "does not end in a finite number")
                indices[n_pairs], values[n_pairs] = index, value
                previous, n_pairs = index, n_pairs + 1
            lines[n_rows] = scanner.line
            n_rows += 1
            starts[n_rows] = n_pairs
        scanner.next_line()
    return (
        arrays[0][:n_rows * n_leading].reshape(n_rows, n_leading),
        (arrays[1][:n_pairs], arrays[2][:n_pairs], arrays[3][:n_rows + 1]),
        arrays[4][:n_rows],
    )


cdef inline char* put(char* out, char c) noexcept:
    out[0] = c
    return out + 1


cdef char* put_integer(char* out, int64_t value) noexcept:
    if value < 0:
        return put_integer(put(out, c'-'), -value)
    if value >= 10:
        out = put_integer(out, value // 10)
    return put(out, c'0' + value % 10)


cdef char* put_number(char* out, double value) except NULL:
    """The shortest text that reads back as the same float64."""
    if fabs(value) < 1e15 and value == <int64_t>value:
        return put_integer(out, <int64_t>value)
    cdef char* text = PyOS_double_to_string(value, c'r', 0, 0, NULL)
    cdef size_t length = strlen(text)
    memcpy(out, text, length)
    PyMem_Free(text)
    return out + length


def format_lines(
    const double[:, ::1] leading, const double[::1] values, const int64_t[::1] indices, const int64_t[::1] starts
):
    """The text of these rows. `starts` has an entry for each, and one more, into the pairs."""
    cdef Py_ssize_t n_rows = leading.shape[0], row, i
    cdef bytearray text = bytearray(TOKEN_BYTES * (n_rows * (leading.shape[1] + 1) + starts[n_rows] - starts[0]))
    cdef char* first = text
    cdef char* out = first
    for row in range(n_rows):
        for i in range(leading.shape[1]):
            out = put(put_number(out, leading[row, i]), c' ')
        for i in range(starts[row], starts[row + 1]):
            out = put(put_integer(out, indices[i]), c':')
            out = put(put_number(out, values[i]), c' ')
        out = put(out, c'\n')
    return first[:out - first]
