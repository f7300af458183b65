import re
from pathlib import Path

import pytest

from daskclust.errors import InputError
from daskclust.workflow import schema
from daskclust.workflow.checking import from_file

HEAD = 'output = "out"\ninput = "x.zarr"\n'
FIT = '[[steps]]\ndo = "kmeans"\nk = 2\n'


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", cluster=None, **overrides):
        (tmp_path / "flow.toml").write_text(text, encoding=encoding)
        return from_file(str(tmp_path / "flow.toml"), cluster or {}, **overrides)

    return read


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + FIT + "max_itr = 3", "step 1, max_itr: unknown key; did you mean max_iter?"),
        (HEAD + FIT + "outliers = 3", "step 1, outliers: unknown key"),
        (HEAD + FIT + "standardize = 'no'", "step 1, standardize: should be true or false"),
        (HEAD + FIT + "effort = 'most'", "step 1, effort: should be 'fast', 'balanced' or 'best', not 'most'"),
        (HEAD + FIT + "init = [[0], [1, 2]]", "step 1, init: give at least one center"),
        (HEAD + FIT + "name = '../up'", "step 1, name: '../up' cannot name a folder"),
        (HEAD + FIT + "name = 'Unfinished'", "step 1, name: 'Unfinished' cannot name a folder"),
        (HEAD + FIT + "input = { pth = 'a' }", "step 1, input.pth: unknown key; did you mean path?"),
        (HEAD + FIT + "coreset_size = 1", "step 1: coreset_size is 1"),
        (HEAD + FIT + FIT, "step 2, name: an earlier step is called 'kmeans' too"),
        (HEAD + FIT.replace("2", "true"), "step 1, k: should be a whole number"),
        (HEAD + FIT.replace("k = 2", ""), "step 1, k: is missing"),
        (HEAD + FIT.replace("2", "{ stp = 'a' }"), "step 1, k.stp: unknown key; did you mean step?"),
        (HEAD + FIT.replace("2", "{ step = 'kmeans' }"), "step 1, k: 'kmeans' is not an earlier sweep step"),
        (HEAD + FIT + "[[steps]]\ndo = 'predict'\nmodel = { step = 'fit' }", "step 2, model: 'fit' is not an"),
        (HEAD + FIT.replace("kmeans", "dbscan"), "step 1, do: 'dbscan' is not a step; use ingest, kmeans"),
        (HEAD + "[[steps]]\nk = 2", "step 1, do: is missing"),
        (HEAD + "[steps]\ndo = 'ingest'", "steps: give one [[steps]] table"),
        (HEAD + "[[steps]]\ndo = 'diameter'\ninput = { path = 'a', weights = 'w' }", "input.weights: diameter has no"),
        (HEAD + "[[steps]]\ndo = 'sweep'\nk = '2:99999999999'", "step 1, k: 99,999,999,999 is too large"),
        (HEAD + FIT + "[cluster]\nworkers = 0", "cluster.workers: should be greater than or equal to 1"),
        (HEAD + FIT + "[cluster.tls]\nca = 'a'", "cluster.tls.ca: unknown key"),
        (HEAD + FIT + "[cluster]\nscheduler = 'tcp://127.0.0.1:1'\nworkers = 2", "cluster: workers can be set only"),
        ('output = "out"\n' + FIT, "step 1, input: is missing"),
        ('input = "x.zarr"\n' + FIT, "output: is missing"),
        (HEAD, "steps: is missing"),
        (HEAD + "k = ", "line 3"),
    ],
)
def test_a_fault_is_named_by_its_key(read, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(text + "\n")


def test_all_faults_come_at_once_and_no_secret_with_them(read):
    with pytest.raises(InputError) as caught:
        read(HEAD + "seed = -1\nstorage_options = 'hunter2'\nsecret = 'hunter2'\n" + FIT + "tol = -1")
    assert len(str(caught.value).splitlines()) == 5
    assert "hunter2" not in str(caught.value)


def test_paths_start_at_the_files_folder_and_overrides_at_the_working_one(read, tmp_path):
    text = HEAD + "[[steps]]\ndo = 'predict'\nmodel = '~/fit'\ninput = 'memory://new.zarr'"
    workflow = read(text)
    assert (workflow.output, workflow.input.path) == (str(tmp_path / "out"), str(tmp_path / "x.zarr"))
    assert (workflow.steps[0].model, workflow.steps[0].input.path) == (str(Path.home() / "fit"), "memory://new.zarr")
    assert read(text, output="elsewhere").output == "elsewhere"


def test_tls_files_lie_beside_the_workflow(read, tmp_path):
    for name in ("ca.pem", "me.pem"):
        (tmp_path / name).touch()
    text = "[cluster]\nscheduler = 'tls://127.0.0.1:1'\ntls = { ca_file = 'ca.pem', cert = 'me.pem' }"
    assert read(HEAD + FIT + text).cluster.arguments()["tls_cert"] == str(tmp_path / "me.pem")


def test_cluster_options_are_laid_over_the_files(read):
    text = HEAD + FIT + "[cluster]\nworkers = 3\ntimeout = 5"
    cluster = read(text, cluster={"threads": 2}).cluster
    assert (cluster.workers, cluster.threads) == (3, 2)
    cluster = read(text, cluster={"scheduler": "tcp://127.0.0.1:1"}).cluster
    assert (cluster.workers, cluster.timeout) == (None, 5)


@pytest.mark.parametrize(
    ("k", "ks"), [("'2:4'", [2, 3, 4]), ("'8:24:8'", [8, 16, 24]), ("'9, 2:3'", [2, 3, 9]), ("[4, 2, 4]", [2, 4])]
)
def test_a_range_of_k_includes_both_ends(read, k, ks):
    assert read(HEAD + f"[[steps]]\ndo = 'sweep'\nk = {k}").steps[0].k == ks


def test_a_byte_order_mark_is_read_and_utf16_is_named(read):
    assert read(HEAD + FIT, "utf-8-sig") == read(HEAD + FIT)
    with pytest.raises(InputError, match="UTF-8"):
        read(HEAD + FIT, "utf-16")


def test_the_manual_has_every_key():
    manual = (Path(__file__).parents[2] / "docs/workflows.md").read_text(encoding="utf-8")
    sections = [schema.Workflow, schema.Source, schema.Cluster, schema.Tls, *schema.AnyStep.__args__]
    keys = {key for section in sections for key in section.model_fields}
    assert [key for key in keys if not re.search(rf"[`\[.]{key}[`\]]|^{key} =", manual, re.MULTILINE)] == []
