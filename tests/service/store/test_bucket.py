"""What is particular to a bucket."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorpost_service.store import Condition, open_store
from tensorpost_tensors.errors import InvalidRequest, PreconditionFailed, StoreFull, Unavailable
from tests.service.store.conftest import Files

pytestmark = pytest.mark.servers
PLENTY = 2**30


def test_an_outage_is_unavailable_and_logged_and_loses_nothing(relay, bucket, caplog):
    store = open_store(bucket, PLENTY)
    store.put_tensors({"w": np.arange(3)})
    store.get_tensor("w")
    relay.fault = lambda request: (503, "")
    opened_meanwhile = open_store(bucket, PLENTY)
    for each in (store, opened_meanwhile):
        for method, argument in [("get_tensor", "w"), ("put_tensors", {"w": np.ones(1)}), ("list_tensors", "")]:
            with pytest.raises(Unavailable, match="cannot be reached"):
                getattr(each, method)(argument)
    assert caplog.text.count("cannot be reached") == 2
    relay.fault = lambda request: None
    assert store.get_tensor("w").tolist() == opened_meanwhile.get_tensor("w").tolist() == [0, 1, 2]


def test_a_bucket_that_hangs_is_unavailable_even_to_a_write_with_room_in_reserve(relay, bucket):
    store = open_store(bucket, PLENTY)
    store.put_tensor("w", np.ones(1))
    relay.fault = lambda request: time.sleep(3)
    with pytest.raises(Unavailable):
        store.put_tensor("w", np.ones(1))


def test_a_refusal_gives_the_reason_that_s3_gave(s3, bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-made-up-secret")
    with pytest.raises(Unavailable, match="SignatureDoesNotMatch: The request signature"):
        open_store(bucket, PLENTY).get_tensor("w")


def test_a_bucket_that_is_gone_is_not_an_absent_tensor(relay, bucket):
    store = open_store(bucket, PLENTY)
    relay.fault = lambda request: (404, "<Error><Code>NoSuchBucket</Code><Message>It is gone</Message></Error>")
    with pytest.raises(Unavailable, match="NoSuchBucket: It is gone"):
        store.get_tensor("w")


def test_an_address_with_an_empty_part_is_refused(s3):
    with pytest.raises(InvalidRequest, match="no usable s3://bucket/prefix"):
        open_store("s3://bucket/a//b", PLENTY)


def test_a_transfer_that_fails_late_is_repeated(relay, bucket):
    store, large = open_store(bucket, PLENTY), np.arange(2_500_000)
    pending = relay.once("PUT", "partNumber=2", then=lambda: time.sleep(1.2) or (500, ""))
    store.put_tensor("w", large)
    assert not pending
    faults = ["cut", None]  # the first request only asks for the stamp
    relay.fault = lambda request: (fault := faults and faults.pop()) and (time.sleep(1.2) or fault)
    assert np.array_equal(store.get_tensor("w"), large) and not faults


def test_a_slow_read_of_the_ledger_is_repeated(relay, bucket):
    store = open_store(bucket, PLENTY)
    pending = relay.once("GET", "usage.json", then=lambda: time.sleep(2.2))
    store.put_tensor("w", np.ones(1))
    assert not pending and store.get_tensor("w") == 1


def test_small_writes_far_below_the_limit_leave_the_ledger_alone(relay, bucket):
    store = open_store(bucket, PLENTY)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda index: store.put_tensor(f"w{index}", np.ones(1)), range(40)))
    assert sum("usage.json" in request for request in relay.requests) == 4


def test_room_in_one_replicas_reserve_is_not_given_to_another(bucket):
    limit = 32 * 2**20
    first, second = open_store(bucket, limit), open_store(bucket, limit)
    first.put_tensor("small", np.ones(1))
    with pytest.raises(StoreFull):
        second.put_tensor("large", np.zeros(limit - 20_000, np.uint8))
    first.put_tensor("large", np.zeros(limit - 20_000, np.uint8))


def test_the_turn_of_a_replica_that_died_runs_out(bucket):
    store, keys = open_store(bucket, PLENTY), ["tensors/a.safetensors", "tensors/b.safetensors"]
    ends = time.time() + 0.5
    Files(bucket)["usage.json"] = json.dumps({"claims": {"dead": [ends - 15, dict.fromkeys(keys, 0)]}}).encode()
    store.put_tensors({"a": np.ones(1), "c": np.ones(1)})
    assert time.time() > ends


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_a_write_between_the_check_and_the_change_wins(relay, bucket, method):
    store, other = open_store(bucket, PLENTY), open_store(bucket, PLENTY)
    unchanged = Condition(match=(store.put_tensor("w", np.zeros(1)),))
    relay.once(method, "w.safetensors", then=lambda: other.put_tensor("w", np.ones(1)) and None)
    with pytest.raises(PreconditionFailed):
        store.put_tensor("w", np.zeros(2), unchanged) if method == "PUT" else store.delete_tensor("w", unchanged)
    assert store.get_tensor("w") == 1


def test_a_later_page_is_listed_from_its_own_start(relay, bucket):
    open_store(bucket, PLENTY).list_tensors(after="layer7")
    assert "start-after=" in relay.requests[-1] and "layer7" in relay.requests[-1]


def test_the_local_cache_is_bounded(bucket, monkeypatch):
    monkeypatch.setattr("tensorpost_service.store.bucket.Bucket.cache_bytes", 250_000)
    store = open_store(bucket, PLENTY)
    store.put_tensors({name: np.ones(100_000, np.uint8) for name in "abc"})
    first = [store.get_tensor(name) for name in "abc"]
    assert store.get_tensor("c") is first[2] and store.get_tensor("b") is first[1]
    assert store.get_tensor("a") is not first[0]
