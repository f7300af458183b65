import dask
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from daskclust.errors import DaskclustError
from daskclust.io.folder import open_run
from daskclust.io.labels import LabelOutput
from daskclust.passes.run import nothing
from daskclust.points import Features, Feed, Points, Tiling


def numbered(lengths, known=True, reads=None, ids=None):
    """Points whose one column holds the row's number, in exactly these blocks along each dimension."""
    layout = Tiling.of({f"d{axis}": each for axis, each in enumerate(lengths)})
    numbers = np.arange(layout.n_rows, dtype=float).reshape(layout.shape)

    def read(index):
        if reads is not None:
            reads.append(index)
        return numbers[layout.slices(index)].reshape(-1, 1)

    tiling = layout if known else Tiling.unknown(layout.n_blocks)
    carried = ids and Feed(ids.__getitem__)
    return Points(Feed(read), tiling, Features.plain(1), numbers.dtype, carried=carried), numbers


def write(out, points, rows=(), cosine=False, meddle=nothing):
    """Label each row with its number, at a distance of a tenth of it."""
    with dask.config.set(num_workers=4), open_run(out, {}, [points]) as folder:
        output = LabelOutput(folder, points, distances=True, cosine=cosine)

        def leaf(block):
            output.writer(block, block.rows[:, 0].astype(np.int32), block.rows[:, 0] / 10)

        folder.run.reduce(points, "test-label", leaf, nothing, carry=output.is_table)
        meddle()
        ids = output.close(np.array(rows, np.int64))
        folder.finish({})
    return ids


def test_blocks_that_share_a_chunk_lose_nothing(tmp_path):
    for repeat in range(20):
        points, numbers = numbered([[30, 0, 77]])
        write(tmp_path / str(repeat), points)
        np.testing.assert_array_equal(zarr.open_array(tmp_path / f"{repeat}/result.zarr/labels"), numbers)


@given(
    st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=3).filter(sum), min_size=1, max_size=2),
    st.booleans(),
)
def test_any_layout_reads_back_exactly_from_one_read(tmp_path_factory, lengths, known):
    out, reads = tmp_path_factory.mktemp("out"), []
    points, numbers = numbered(lengths, known or len(lengths) > 1, reads)
    write(out, points)
    np.testing.assert_array_equal(zarr.open_array(out / "result.zarr/labels"), numbers)
    np.testing.assert_array_equal(zarr.open_array(out / "result.zarr/distances"), numbers / 10)
    assert sorted(reads) == list(range(points.tiling.n_blocks))


def test_a_flipped_bit_is_caught(tmp_path):
    write(tmp_path, numbered([[4, 4]])[0])
    chunk = tmp_path / "result.zarr/labels/c/1"
    data = bytearray(chunk.read_bytes())
    data[-6] ^= 1
    chunk.write_bytes(data)
    with pytest.raises(ValueError, match="checksum"):
        zarr.open_array(tmp_path / "result.zarr/labels")[:]


@pytest.mark.parametrize(("lengths", "lost"), [([4, 4], "result/result.zarr/labels/c/1"), ([1, 4], "scratch/1")])
def test_labels_lost_from_the_disk_never_pass_for_a_result(tmp_path, lengths, lost):
    def meddle():
        next(tmp_path.glob(f"unfinished/*/{lost}")).write_bytes(b"")

    with pytest.raises(DaskclustError, match="labels were lost"):
        write(tmp_path, numbered([lengths])[0], meddle=meddle)
    assert not list(tmp_path.iterdir())


def test_the_table_joins_ids_in_input_order(tmp_path):
    ids = [pa.table({"id": each, "cluster": each}) for each in ([None], [], ["b", "c", "d"])]
    points, _ = numbered([[1, 0, 3]], known=False, ids=ids)
    assert write(tmp_path, points, rows=[3, -1, 0, 1], cosine=True)["id"] == ["d", None, None, "b"]
    assert pq.read_table(tmp_path / "labels.parquet").to_pydict() == {
        "id": [None, "b", "c", "d"],
        "cluster_": [None, "b", "c", "d"],
        "cluster": [0, 1, 2, 3],
        "distance": [0, 0.1, 0.2, 0.3],
        "similarity": pytest.approx([1, 0.995, 0.98, 0.955]),
    }


def test_a_table_with_no_ids_gets_row_numbers(tmp_path):
    points, _ = numbered([[2, 1]], ids=[pa.table({})] * 2)
    assert write(tmp_path, points, rows=[1]) == {}
    table = pq.read_table(tmp_path / "labels.parquet")
    assert (table.column_names, table["row"].to_pylist()) == (["row", "cluster", "distance"], [0, 1, 2])
