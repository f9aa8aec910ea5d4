"""The whole pipeline, on systems whose answers are known."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import quorumcast
from quorumcast.basics.records import Record, Roles
from quorumcast.committee.committee import Committee
from quorumcast.committee.description import describe_committee
from quorumcast.errors import InvalidModelFile, InvalidOption, SeriesTooShort
from quorumcast.fitting.checks import check_records
from quorumcast.fitting.pipeline import fit_committees
from quorumcast.fitting.recipe import CHOICES, PRESETS, Effort, recipe_for
from quorumcast.fitting.spec import FitSpec
from quorumcast.storage.blobs import open_blob, to_blob
from systems import henon

SUNSPOTS = np.array(quorumcast.sunspots()["y"], dtype=float)


def record(y, x=None):
    return Record(y[:, None], np.empty((len(y), 0)) if x is None else x[:, None])


def fit_committee(records, spec, progress=None):
    check_records(records, spec)
    ((_, committee),) = fit_committees([records], spec, progress)
    return committee


def fit(y, horizon=4, preset="fast", seed=0, **choices):
    spec = FitSpec(horizon=horizon, recipe=recipe_for(preset, **choices), seed=seed)
    return fit_committee([record(y)], spec)


def outlook(committee, y, horizon):
    return committee.forecast_one(record(y), np.empty((horizon, 0)))


def ahead(committee, y, horizon):
    return outlook(committee, y, horizon)[0]


def stored(committee):
    return to_blob("committee", committee.to_stored())


def restored(blob):
    with open_blob(blob, "committee", None) as section:
        return Committee.from_stored(section)


def stages(committee):
    return {decision["stage"]: decision for decision in describe_committee(committee)["stages"]}


@pytest.fixture(scope="module")
def paper():
    return fit(SUNSPOTS[:221], preset="paper")


@pytest.fixture(scope="module")
def autoregression():
    y = signal.lfilter([1], [1, -0.7], np.random.default_rng(0).standard_normal(4_000))
    return y, fit(y[:2_000], horizon=5)


def test_the_paper_preset_records_every_published_stage(paper):
    found = stages(paper)
    published = {
        "inputs",
        "topology",
        "training",
        "members_horizon",
        "reliable_horizon",
        "subcommittees",
        "pruning",
        "combining_network",
        "intervals",
    }
    assert published <= set(found)
    assert all(decision["choice"] and decision["reason"] for decision in found.values())
    assert found["topology"]["choice"].startswith("6-6-1 cut to")
    assert [stage["name"] for stage in found["training"]["figures"]["stages"]] == [
        f"bootstrap {turn}" for turn in (1, 2, 3)
    ]
    assert 0.3 < found["pruning"]["figures"]["kept"] < 0.95
    assert 0.1 < found["size"]["figures"]["effective_parameters_per_row"] < 0.4
    names = [member["name"] for member in describe_committee(paper)["members"]]
    assert (sum("bias" in name for name in names), len(names)) == (8, 24)
    json.dumps(describe_committee(paper), allow_nan=False)


def test_the_paper_preset_beats_a_linear_model_on_unseen_sunspots(paper):
    errors = [ahead(paper, SUNSPOTS[:t], 1).median.item() - SUNSPOTS[t] for t in range(221, 256)]
    assert np.mean(np.square(errors)) / 1535 < 0.126


def test_the_seed_fixes_the_result(paper):
    again, other = (fit(SUNSPOTS[:221], preset="paper", seed=seed) for seed in (0, 1))
    assert stored(again) == stored(paper)
    assert (ahead(other, SUNSPOTS, 4).median != ahead(paper, SUNSPOTS, 4).median).all()


def test_a_stored_committee_forecasts_the_same_and_an_unsound_one_is_refused(paper):
    expected = ahead(paper, SUNSPOTS, 30).quantiles((0.1, 0.5))
    found = ahead(restored(stored(paper)), SUNSPOTS, 30).quantiles((0.1, 0.5))
    np.testing.assert_array_equal(found, expected)
    tree = paper.to_stored()
    (group,) = tree["ensemble"]["groups"]
    for change in ({"weights": group["weights"][..., :-1]}, {"tag": "Path"}):
        damaged = tree | {"ensemble": tree["ensemble"] | {"groups": [group | change]}}
        with pytest.raises(InvalidModelFile):
            restored(to_blob("committee", damaged))


def test_a_description_is_the_callers_to_change(paper):
    before, given = json.dumps(describe_committee(paper)), describe_committee(paper)
    for stage in given["stages"]:
        for figure in stage["figures"].values():
            if isinstance(figure, list | dict):
                figure.clear()
    given["stages"].clear()
    assert json.dumps(describe_committee(paper)) == before


SWAPS = [(stage, choice) for stage, valid in CHOICES.items() for choice in valid]


@pytest.mark.parametrize(("stage", "choice"), [*SWAPS, ("input_noise", 0.05)])
def test_every_choice_of_every_stage_learns_a_chaotic_map(stage, choice):
    y = henon(330, np.random.default_rng(0))["y"]
    committee = fit(y[:250], horizon=1, **{stage: choice})
    errors = [ahead(committee, y[:t], 1).median.item() - y[t] for t in range(250, 330)]
    # A rule may drop a component that matters. A linear model leaves about 0.8.
    limit = 0.75 if stage == "components" and choice != "all" else 0.2
    assert np.std(errors) < limit * y.std()


def imprint(committee):
    """What a stage leaves behind in numbers, and not only in the record of its name."""
    estimates = stages(committee)["training"]["figures"]["stages"][0]["estimate"]
    return ahead(committee, SUNSPOTS, 4).median.tolist(), estimates, sorted(stages(committee))


@pytest.mark.parametrize("stage", [*CHOICES, "input_noise"])
def test_every_choice_of_a_stage_takes_effect(stage):
    choices = CHOICES.get(stage, (0, 0.05))
    # `fast` selects two members, for which the bounded and the unbounded weights are the same.
    preset = "default" if stage == "combiner" else "fast"
    imprints = {own: imprint(fit(SUNSPOTS[:221], preset=preset, **{stage: own})) for own in choices}
    usual = imprints.pop(getattr(PRESETS["fast"], stage))
    assert [choice for choice, own in imprints.items() if own == usual] == []


@pytest.mark.parametrize("pruning", ["elimination", "obd", "obs"])
def test_pruning_removes_weights_from_the_served_networks(pruning):
    groups = fit(SUNSPOTS[:221], pruning=pruning).ensemble.groups
    (networks,) = (group for group in groups if group.kind == "network")
    assert 0.05 < np.mean(networks.weights == 0) < 0.9


def test_input_noise_shrinks_a_linear_model_as_theory_says():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(2_000)
    recipe = recipe_for("fast", input_noise=0.5)
    spec = FitSpec(
        horizon=1,
        roles=Roles(inputs=("x",)),
        seasons=(),
        recipe=replace(recipe, smoothers=False, lags=1),
    )
    committee = fit_committee([record(x + 0.01 * rng.standard_normal(2_000), x)], spec)
    low, high = (
        committee.forecast_one(record(x, x), np.array([[at]]))[0].median.item() for at in (-1, 1)
    )
    assert (high - low) / 2 == pytest.approx(1 / (1 + 0.5**2), abs=0.06)


def test_unknown_and_incompatible_choices_list_the_valid_ones():
    with pytest.raises(InvalidOption, match="none, elimination, obd, obs"):
        recipe_for("default", pruning="shears")
    with pytest.raises(InvalidOption, match="choose pruning from none, elimination"):
        fit(SUNSPOTS, pruning="obs", input_noise=0.1)


def test_intervals_cover_held_out_points(autoregression):
    y, committee = autoregression
    origins = range(2_000, 3_995, 3)
    bounds = np.array(
        [ahead(committee, y[:t], 5).quantiles((0.025, 0.1, 0.9, 0.975))[0, ..., 0] for t in origins]
    )
    below = (np.array([y[t : t + 5] for t in origins])[:, None] < bounds).mean(axis=0)
    np.testing.assert_allclose(below[3] - below[0], 0.95, atol=0.03)
    np.testing.assert_allclose(below[2] - below[1], 0.80, atol=0.05)


def test_past_the_horizon_a_walk_widens_far_more_than_a_stationary_series(autoregression):
    def growth(committee, y):
        width = np.diff(ahead(committee, y, 200).quantiles((0.1, 0.9))[0, ..., 0], axis=0)[0]
        return width[-1] / width[7]

    walk = np.random.default_rng(1).standard_normal(200).cumsum()
    assert 3 < growth(fit(walk), walk) < 12
    assert 1 <= growth(*autoregression[::-1]) < 2


def test_intervals_widen_when_the_history_turns_rough(autoregression):
    y, committee = autoregression
    calm, rough = (
        np.diff(ahead(committee, k * y, 1).quantiles((0.1, 0.9)).ravel()) for k in (1, 4)
    )
    assert rough > 1.3 * calm


def test_intervals_lean_the_way_that_the_noise_does():
    y = np.random.default_rng(0).exponential(size=1_500) - 3
    low, middle, high = ahead(fit(y), y, 1).quantiles((0.05, 0.5, 0.95)).ravel()
    assert high - middle > 2 * (middle - low)
    assert middle == pytest.approx(np.log(2) - 3, abs=0.15)


def test_a_history_outside_the_trained_range_earns_a_notice(paper):
    assert outlook(paper, SUNSPOTS[:221], 1)[1] == [[]]
    assert [notice.code for notice in outlook(paper, SUNSPOTS[:258], 1)[1][0]] == ["out_of_range"]
    with pytest.raises(SeriesTooShort, match="have 11, need 12"):
        ahead(paper, SUNSPOTS[:11], 1)


def test_networks_are_trained_only_where_they_can_help():
    walk = np.random.default_rng(0).standard_normal(100).cumsum()
    assert stages(fit(walk, preset="default"))["networks"]["choice"] == "not trained"
    assert stages(fit(walk, preset="best"))["networks"]["choice"] == "trained"
    chaos = fit(henon(100, np.random.default_rng(0))["y"], preset="default")
    assert describe_committee(chaos)["weight_by_kind"]["network"] > 0.9


def test_the_dead_time_is_found_and_a_control_acts_from_the_next_row():
    rng = np.random.default_rng(0)
    u = rng.standard_normal(800)
    y = signal.lfilter([0] * 15 + [1], [1, -0.5], u) + 0.01 * rng.standard_normal(800)
    spec = FitSpec(horizon=20, roles=Roles(controls=("u",)), recipe=PRESETS["fast"])
    committee = fit_committee([record(y[:700], u[:700])], spec)
    assert stages(committee)["state_space"]["figures"]["outputs"]["y"]["dead_time"] == {"u": 14}
    found, _ = committee.forecast_one(record(y[650:700], u[650:700]), u[700:, None])
    np.testing.assert_allclose(found.median[0, :, 0], y[700:], atol=0.1)


def test_progress_rises_to_one_and_can_end_the_fit():
    spec = FitSpec(
        horizon=4, recipe=replace(PRESETS["fast"], effort=Effort(rows=500, epochs=3, weights=30))
    )
    heard = []
    fit_committee([record(SUNSPOTS)], spec, heard.append)
    assert heard == sorted(heard)
    assert (len(set(heard)) > 5, heard[-1]) == (True, 1)
    with pytest.raises(ZeroDivisionError):
        fit_committee([record(SUNSPOTS)], spec, lambda done: 1 / (done < 0.2))
