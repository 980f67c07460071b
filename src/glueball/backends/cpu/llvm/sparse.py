"""LLVM IR for copying a table's rows, and for the product of a csr matrix, or its transpose, and a dense one.

A product makes the rows `begin` to `end` of the result. It adds in the order of storage, so the bits never depend on
how threads share the rows. The transpose sets a byte of `reached` for each row it adds to.
"""

from glueball.backends.cpu.llvm.arguments import FIRST_SLOT
from glueball.backends.cpu.processor import CACHE_LINE

_LOOKAHEAD = 8  # a large table's rows come from main memory, so they are asked for this many values early


def _fields(arrays: tuple[str, ...], numbers: tuple[str, ...]) -> str:
    """Loads the frame's arrays and the kernel's words under these names."""
    places = [(name, "ptr", "%frame", index) for index, name in enumerate(arrays, FIRST_SLOT)]
    places += [(name, "i64", "%words", index) for index, name in enumerate(numbers)]
    return "".join(
        f"""
  %{name}.field = getelementptr i64, ptr {table}, i64 {index}
  %{name} = load {kind}, ptr %{name}.field"""
        for name, kind, table, index in places
    )


def _prefetch(lanes: int, scalar: str, size: int, array: str) -> str:
    lines = "".join(
        f"""
  %line{lanes}.{offset} = getelementptr i8, ptr %soon{lanes}, i64 {offset}
  call void @llvm.prefetch.p0(ptr %line{lanes}.{offset}, i32 0, i32 3, i32 1)"""
        for offset in range(0, lanes * size, CACHE_LINE)
    )
    return f"""
  %ahead{lanes} = add i64 %k{lanes}, {_LOOKAHEAD}
  %within{lanes} = call i64 @llvm.smin.i64(i64 %ahead{lanes}, i64 %last)
  %ahead.at{lanes} = getelementptr i64, ptr %columns, i64 %within{lanes}
  %ahead.column{lanes} = load i64, ptr %ahead.at{lanes}
  %ahead.start{lanes} = mul i64 %ahead.column{lanes}, %width
  %soon{lanes} = getelementptr {scalar}, ptr {array}, i64 %ahead.start{lanes}{lines}"""


def _strip(lanes: int, scalar: str, size: int, transposed: bool, before: str, start: str, after: str) -> str:
    """One row's stored values against strips of `lanes` dense columns, for as long as a whole strip is left.

    The strip that the row owns stays in registers: it is the sum, or for the transpose the factor.
    """
    n, vector = lanes, f"<{lanes} x {scalar}>"
    own, picked = ("%table", "%result") if transposed else ("%result", "%table")
    multiply_add = f"call {vector} @llvm.fmuladd.v{n}f{8 * size}"
    if transposed:  # a share is a range of the result's rows
        prepare, finish = f"%factor{n} = load {vector}, ptr %own{n}, align {size}", ""
        step = f"""
  %relative{n} = sub i64 %column{n}, %begin
  %mine{n} = icmp ult i64 %relative{n}, %span
  br i1 %mine{n}, label %add{n}, label %added{n}
add{n}:
  %old{n} = load {vector}, ptr %picked{n}, align {size}
  %new{n} = {multiply_add}({vector} %spread{n}, {vector} %factor{n}, {vector} %old{n})
  store {vector} %new{n}, ptr %picked{n}, align {size}
  %flag{n} = getelementptr i8, ptr %reached, i64 %column{n}
  store i8 1, ptr %flag{n}"""
        carried = ""
    else:
        prepare, finish = "", f"store {vector} %sum{n}, ptr %own{n}, align {size}"
        step = f"""
  %factor{n} = load {vector}, ptr %picked{n}, align {size}
  %new{n} = {multiply_add}({vector} %spread{n}, {vector} %factor{n}, {vector} %sum{n})"""
        carried = f"%sum{n} = phi {vector} [zeroinitializer, %open{n}], [%new{n}, %added{n}]"
    return f"""
strip{n}:
  %j{n} = phi i64 [{start}, %{before}], [%j.next{n}, %close{n}]
  %j.next{n} = add i64 %j{n}, {n}
  %fits{n} = icmp sle i64 %j.next{n}, %width
  br i1 %fits{n}, label %open{n}, label %{after}
open{n}:
  %own.at{n} = add i64 %row.start, %j{n}
  %own{n} = getelementptr {scalar}, ptr {own}, i64 %own.at{n}
  %shifted{n} = getelementptr {scalar}, ptr {picked}, i64 %j{n}
  {prepare}
  br label %test{n}
test{n}:
  %k{n} = phi i64 [%first, %open{n}], [%k.next{n}, %added{n}]
  {carried}
  %more{n} = icmp slt i64 %k{n}, %stop
  br i1 %more{n}, label %value{n}, label %close{n}
value{n}:{_prefetch(n, scalar, size, f"%shifted{n}") if n > 1 and not transposed else ""}
  %column.at{n} = getelementptr i64, ptr %columns, i64 %k{n}
  %column{n} = load i64, ptr %column.at{n}
  %weight.at{n} = getelementptr {scalar}, ptr %weights, i64 %k{n}
  %weight{n} = load {scalar}, ptr %weight.at{n}
  %lane{n} = insertelement {vector} poison, {scalar} %weight{n}, i64 0
  %spread{n} = shufflevector {vector} %lane{n}, {vector} poison, <{n} x i32> zeroinitializer
  %picked.at{n} = mul i64 %column{n}, %width
  %picked{n} = getelementptr {scalar}, ptr %shifted{n}, i64 %picked.at{n}{step}
  br label %added{n}
added{n}:
  %k.next{n} = add i64 %k{n}, 1
  br label %test{n}
close{n}:
  {finish}
  br label %strip{n}"""


def row_copy(writes: bool) -> str:
    """A kernel that `writes` the table's rows from `packed`, or reads them into it. A row has `size` bytes."""
    target, origin = ("%spread", "%close") if writes else ("%close", "%spread")
    return f"""
declare i64 @llvm.smin.i64(i64, i64)
declare void @llvm.prefetch.p0(ptr, i32, i32, i32)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

define void @kernel(ptr %words, ptr %frame, i64 %begin, i64 %end) nounwind {{
entry:{_fields(("table", "rows", "packed"), ("size",))}
  %last = sub i64 %end, 1
  %tail = sub i64 %size, 1
  br label %test
test:
  %k = phi i64 [%begin, %entry], [%k.next, %copy]
  %more = icmp slt i64 %k, %end
  br i1 %more, label %copy, label %done
copy:
  %ahead = add i64 %k, {2 * _LOOKAHEAD}
  %within = call i64 @llvm.smin.i64(i64 %ahead, i64 %last)
  %ahead.at = getelementptr i64, ptr %rows, i64 %within
  %ahead.row = load i64, ptr %ahead.at
  %ahead.start = mul i64 %ahead.row, %size
  %soon = getelementptr i8, ptr %table, i64 %ahead.start
  %soon.end = getelementptr i8, ptr %soon, i64 %tail
  call void @llvm.prefetch.p0(ptr %soon, i32 0, i32 3, i32 1)
  call void @llvm.prefetch.p0(ptr %soon.end, i32 0, i32 3, i32 1)
  %row.at = getelementptr i64, ptr %rows, i64 %k
  %row = load i64, ptr %row.at
  %spread.start = mul i64 %row, %size
  %spread = getelementptr i8, ptr %table, i64 %spread.start
  %close.start = mul i64 %k, %size
  %close = getelementptr i8, ptr %packed, i64 %close.start
  call void @llvm.memcpy.p0.p0.i64(ptr {target}, ptr {origin}, i64 %size, i1 false)
  %k.next = add i64 %k, 1
  br label %test
done:
  ret void
}}
"""


def product(size: int, transposed: bool) -> str:
    """A kernel for floats of `size` bytes."""
    scalar = "float" if size == 4 else "double"
    widths = [total // size for total in (256, 128, 64, 32, 16)] + [1]
    fields = _fields(("starts", "columns", "weights", "table", "result", "reached"), ("rows", "width"))
    labels = ["row", *(f"strip{lanes}" for lanes in widths), "row.end"]
    starts = ["0", *(f"%j{lanes}" for lanes in widths)]
    strips = "".join(
        _strip(lanes, scalar, size, transposed, labels[at], starts[at], labels[at + 2])
        for at, lanes in enumerate(widths)
    )
    declarations = "".join(
        f"declare <{n} x {scalar}> @llvm.fmuladd.v{n}f{8 * size}({', '.join([f'<{n} x {scalar}>'] * 3)})\n"
        for n in widths
    )
    # The transpose adds to its share of the result from every row of the matrix, so it clears that first.
    clear = f"""
  %row.bytes = mul i64 %width, {size}
  %clear.at = mul i64 %begin, %row.bytes
  %clear.bytes = mul i64 %span, %row.bytes
  %clear = getelementptr i8, ptr %result, i64 %clear.at
  call void @llvm.memset.p0.i64(ptr %clear, i8 0, i64 %clear.bytes, i1 false)"""
    lowest, beyond = ("0", "%rows") if transposed else ("%begin", "%end")
    return f"""{declarations}
declare i64 @llvm.smin.i64(i64, i64)
declare void @llvm.prefetch.p0(ptr, i32, i32, i32)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)

define void @kernel(ptr %words, ptr %frame, i64 %begin, i64 %end) nounwind {{
entry:{fields}
  %count.at = getelementptr i64, ptr %starts, i64 %rows
  %count = load i64, ptr %count.at
  %last = sub i64 %count, 1
  %span = sub i64 %end, %begin{clear if transposed else ""}
  br label %rows.test
rows.test:
  %r = phi i64 [{lowest}, %entry], [%r.next, %row.end]
  %rows.left = icmp slt i64 %r, {beyond}
  br i1 %rows.left, label %row, label %done
row:
  %r.next = add i64 %r, 1
  %first.at = getelementptr i64, ptr %starts, i64 %r
  %first = load i64, ptr %first.at
  %stop.at = getelementptr i64, ptr %starts, i64 %r.next
  %stop = load i64, ptr %stop.at
  %row.start = mul i64 %r, %width
  br label %{labels[1]}{strips}
row.end:
  br label %rows.test
done:
  ret void
}}
"""
