"""Runs that different code made stand in different rows, and the table says so."""

import osr_bench


def test_rows_that_differ_in_code_alone_are_tagged_and_put_in_order(
    cells, method_file, records, run
):
    run(method_file(), seeds="0-1")
    run(method_file(score="inputs.logits.max(1)"), seeds=2)
    first, _, second = (r.spec.code[:6] for r in sorted(records(), key=lambda r: r.spec.seed))
    rows = {cell["method"]: cell["n"] for cell in cells()}
    assert rows == {f"Mine [code {first}]": 2, f"Mine [code {second}]": 1}
    note = osr_bench.table(format="markdown").partition("were made by different code: ")[2]
    assert note.startswith(f"first code {first}")
    assert f"then code {second}" in note
