import io
import re

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import PROMPT, llama, run

import tokenroof

TABLES = ["accesses", "tensors", "experts", "ops", "steps", "misses", "requests", "tokens"]


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_the_one_that_export_writes(full_trace, name, tmp_path):
    run("tokenroof", "export", full_trace, "--table", name, "-o", tmp_path / "t.parquet")
    assert pa.table(full_trace.table(name)).equals(pq.read_table(tmp_path / "t.parquet"))


def test_each_library_takes_the_routing_as_often_as_it_likes(full_trace):
    experts = full_trace.table("experts", steps=range(10, 20))
    csv = run("tokenroof", "export", full_trace, "--table=experts", "--steps=10-19").stdout
    expected = pd.read_csv(io.StringIO(csv))
    # Ten tokens, three layers and two experts a token.
    assert len(experts) == len(expected) == 60
    assert experts.columns == list(expected)
    pd.testing.assert_frame_equal(pd.DataFrame.from_arrow(experts), expected, check_dtype=False)
    assert pl.DataFrame(experts)["expert_id"].to_list() == list(expected.expert_id)
    total = duckdb.sql("SELECT sum(expert_id) FROM experts").fetchall()
    assert total == [(expected.expert_id.sum(),)]


def test_a_table_of_several_batches_loses_no_row(model, tmp_path):
    command = [llama("llama-bench"), "-m", model, "-t", "1", "-p", "0", "-n", "1000", "-r", "1"]
    run("tokenroof", "trace", "--no-speeds", "-o", tmp_path / "t", "--", *command)
    table = pa.table(tokenroof.open(tmp_path / "t").table("ops"))
    lines = run("tokenroof", "export", tmp_path / "t", "--table=ops").stdout.count("\n")
    assert len(table.to_batches()) > 1
    assert len(table) == lines - 1


def test_the_router_weights_are_those_that_llama_cpp_prints(full_trace, model):
    log = run(llama("llama-eval-callback"), "-m", model, "-t", "1", "-p", PROMPT)
    printed = re.search(r"ffn_moe_weights_norm-1 = .*?\n(.*?)sum =", log.stdout + log.stderr, re.S)
    theirs = [float(number) for number in re.findall(r"\d\.\d{4}", printed[1])]
    experts = pl.DataFrame(full_trace.table("experts"))
    ours = experts.filter(phase="prompt", layer_id=1)["weight"].to_list()
    # It prints the first and the last three tokens.
    assert ours[:6] + ours[-6:] == pytest.approx(theirs, abs=2e-3)
    sums = experts.group_by("step", "token", "layer_id").agg(pl.sum("weight"))["weight"]
    assert sums.to_list() == pytest.approx([1] * len(sums), abs=1e-5)


def test_the_token_ids_are_the_tokenizers(full_trace, model):
    printed = run(llama("llama-tokenize"), "-m", model, "--ids", "--log-disable", "-p", PROMPT)
    tokens = pl.DataFrame(full_trace.table("tokens"))
    assert str(tokens.filter(phase="prompt")["token_id"].to_list()) == printed.stdout.strip()
    joined = pl.DataFrame(full_trace.table("experts")).join(tokens, on=["step", "token"])
    assert joined["token_id"].equals(joined["token_id_right"], check_names=False)


def test_unasked_a_trace_has_neither_and_the_same_routing(trace, full_trace):
    experts = pl.DataFrame(trace.table("experts"))
    assert experts["weight"].null_count() == experts["token_id"].null_count() == len(experts)
    assert experts["expert_id"].equals(pl.DataFrame(full_trace.table("experts"))["expert_id"])
    with pytest.warns(tokenroof.TokenroofWarning, match="--record-tokens") as caught:
        assert len(trace.table("tokens")) == 0
    assert caught[0].filename == __file__


def test_bad_input_raises_the_commands_message(trace, model, tmp_path):
    for path in [model, tmp_path / "absent"]:
        with pytest.raises(tokenroof.Error) as raised:
            tokenroof.open(path)
        assert f"error: {raised.value}\n" == run("tokenroof", "export", path, status=1).stderr
    with open(trace, "rb") as file:
        damaged = bytearray(file.read())
    damaged[-30] ^= 1
    (tmp_path / "damaged").write_bytes(damaged)
    with pytest.raises(tokenroof.Error, match="damaged"):
        tokenroof.open(tmp_path / "damaged").table("steps")
    with pytest.raises(tokenroof.UsageError, match=r"(?s)possible values: accesses.*'experts'"):
        trace.table("expert")
    with pytest.raises(tokenroof.UsageError, match="spans many steps"):
        trace.table("requests", steps=3)
