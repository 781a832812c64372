import pytest

from osabench.report.resource_tables import create_memory_tables
from osabench.results.schema import MemoryUse
from support.results import create_result, create_section


@pytest.mark.parametrize(("kind", "reserved_mb"), [("vram", 7000), ("ram", None)])
def test_vram_table_has_reserved_memory_and_names_it_as_capped(kind, reserved_mb):
    memory = MemoryUse(kind=kind, train_peak_mb=5000, train_reserved_mb=reserved_mb)
    [table] = create_memory_tables(create_section([create_result("osa", memory=memory)]))
    _, [cells] = table.format_cells()
    assert cells == ["osa", "5,000"] + ["7,000"] * (kind == "vram")
    assert any("--max-vram caps" in note for note in table.notes) == (kind == "vram")
