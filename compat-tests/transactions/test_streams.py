"""Kafka Streams with exactly_once_v2 joins, repartitions and adds up, while it and brokers die."""

import itertools
import shutil

import pytest
from harness.admin_calls import GROUP, set_config
from harness.broker import write_properties

from transactions import views
from transactions.ordeal import Ordeal
from transactions.sales import PARTITIONS, PROTOCOLS, SETTINGS, Shop, assert_exact_totals, restored
from transactions.traffic import Feed, Reader, by_key, read_all

STORES = {"paid-this-join-store", "paid-other-join-store", "sums"}
# Two subtopologies, each with a store.
TASKS = sorted(itertools.product("01", range(PARTITIONS)))


def ask_coordinator(cluster, api, version, **fields):
    with views.group_coordinator(cluster, "sales").connect() as connection:
        return connection.call(api, version, **fields)["groups"]


def tasks_of(cluster, client, role):
    """The tasks that the threads of one instance have in that role."""
    (group,) = ask_coordinator(cluster, "StreamsGroupDescribe", 0, group_ids=["sales"])
    return sorted(
        (tasks["subtopology_id"], partition)
        for member in group["members"]
        if member["client_id"].startswith(client)
        for tasks in member["assignment"][role]
        for partition in tasks["partitions"]
    )


@pytest.fixture
def new_instance(cluster, new_app, tmp_path):
    """Starts the application. Its state is in the folder `name` of `tmp_path`."""
    views.create_topics(cluster, PARTITIONS, "orders", "payments", "totals")

    def start(name, settings):
        own = {"bootstrap.servers": cluster.address, "state.dir": tmp_path / name}
        file = write_properties(tmp_path / f"{name}.properties", SETTINGS | own | settings)
        return new_app(name, "streams", file).start()

    return start


@pytest.mark.parametrize(
    "protocol", ["streams", pytest.param("classic", marks=pytest.mark.full_only)]
)
def test_exact_totals_under_kills(cluster, new_instance, random, tmp_path, protocol):
    app, state = new_instance("sales", PROTOCOLS[protocol]), tmp_path / "sales"
    shop = Shop(random)
    at_the_wipe = {}

    def wipe():
        assert any(state.glob("sales/*/sums"))
        shutil.rmtree(state)
        at_the_wipe.update(lines=len(app.lines()), totals=len(by_key(list(reader.records))))

    with Feed(cluster, shop.more) as feed, Reader(cluster, "totals", PARTITIONS) as reader:
        ordeal = Ordeal(cluster, random, [app], "sales", "totals", feed, reader)
        ordeal.run_a_while()
        ordeal.kill_broker("transaction coordinator", stays_down=True)
        ordeal.kill_app(app, "sales")
        ordeal.kill_broker("group coordinator", stays_down=True)
        ordeal.kill_broker("partition leader", stays_down=False)
        ordeal.kill_broker("all", stays_down=False)
        # The transactional ids go with the directory, so only a timeout ends what is open.
        ordeal.kill_app(app, "sales", meanwhile=wipe)
        ordeal.kill_broker("quorum leader", stays_down=True)
        ordeal.kill_broker("transaction coordinator", stays_down=False)
        feed.finish(lambda: shop.held_back)
        count = sum(map(len, shop.sales.values()))
        committed = ordeal.finish(count, "orders", "payments")

    assert_exact_totals(committed, shop)
    (group,) = ask_coordinator(cluster, "ListGroups", 5)
    assert group["group_type"] == protocol
    aborted = len(read_all(cluster, "totals", PARTITIONS, committed=False)) - count
    assert aborted > 0
    assert "sales-by-customer-repartition" in views.topic_names(cluster)
    after_the_wipe = restored(app.lines()[at_the_wipe["lines"] :])
    assert (+after_the_wipe).keys() == STORES
    assert after_the_wipe["sums"] >= at_the_wipe["totals"] > 0
    print(f"{count} sales in {len(shop.sales)} totals, and {aborted} aborted updates")
    print(f"restored after the wipe: {dict(after_the_wipe)}")


def test_an_instance_takes_over_the_tasks_that_it_stood_by_for(
    cluster, new_instance, random, tmp_path
):
    with cluster.connect() as connection:
        set_config(connection, GROUP, "sales", "streams.num.standby.replicas", "1")
    settings = PROTOCOLS["streams"] | {"num.stream.threads": 1}
    lost, heir = (new_instance(it, settings | {"client.id": it}) for it in ("lost", "heir"))
    shop = Shop(random)

    def heir_stands_by():
        active = tasks_of(cluster, "lost", "active_tasks")
        # Each task has a folder, in which a standby keeps its copy of the stores.
        copies = {each.parts[-3] for each in tmp_path.glob("heir/sales/*/*/*")}
        return (
            len(active) == len(TASKS) // 2
            and tasks_of(cluster, "heir", "standby_tasks") == active
            and copies >= {f"{subtopology}_{partition}" for subtopology, partition in TASKS}
        )

    with Feed(cluster, shop.more) as feed, Reader(cluster, "totals", PARTITIONS) as reader:
        ordeal = Ordeal(cluster, random, [lost, heir], "sales", "totals", feed, reader)
        ordeal.wait_until(heir_stands_by, "a standby for each task")
        ordeal.run_a_while()
        lost.kill()
        ordeal.wait_until(lambda: tasks_of(cluster, "heir", "active_tasks") == TASKS, "a takeover")
        assert tasks_of(cluster, "heir", "standby_tasks") == []
        feed.finish(lambda: shop.held_back)
        committed = ordeal.finish(sum(map(len, shop.sales.values())), "orders", "payments")
    assert_exact_totals(committed, shop)
