"""What every transformation must withstand. Each run is long enough for the scale to change."""

import re
from dataclasses import dataclass
from functools import partial

import chex
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest
from flax import linen as nn
from flax import nnx, serialization
from flax.training.train_state import TrainState
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import optax_gcr as gcr

STEPS = 8  # two ends of three-step epochs
PAST_SEARCH = 36  # of 40: the way has started again, and been halved
INT32_MAX = 2**31 - 1


@dataclass
class Case:
    factory: object
    arguments: dict
    varied: str  # a hyperparameter that may be traced

    def __call__(self, **changes):
        return self.factory(**self.arguments | changes)

    @property
    def wraps(self):
        return "inner" in self.arguments

    @property
    def searches(self):
        return "total_steps" in self.arguments


EPOCH = {"steps_per_epoch": 3}
CASES = {
    f"{name}-{groups}": Case(factory, arguments | EPOCH | {"groups": groups}, varied)
    for name, factory, arguments, varied in [
        ("adagcr", gcr.adagcr, {"learning_rate": 0.5, "momentum": 0.25}, "learning_rate"),
        ("with_gcr", gcr.with_gcr, {"inner": optax.sgd(0.5), "smoothing": 0.5}, "smoothing"),
        ("track_gcr", gcr.track_gcr, {"inner": optax.sgd(0.5)}, "steps_per_epoch"),
    ]
    for groups in (None, "layer")
} | {
    "auto_gcr": Case(gcr.auto_gcr, {"inner": optax.sgd(0.5), "total_steps": 40}, "total_steps"),
    "auto_sgd": Case(gcr.auto_sgd, {"total_steps": None, "momentum": 0.25}, "momentum"),
    "auto_adamw": Case(gcr.auto_adamw, {"total_steps": 40, "b1": 0.25}, "b1"),
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


@pytest.fixture
def strict():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


def make_params(dtype=np.float32):
    return {
        "dense": {"kernel": jnp.ones((8, 2), dtype), "bias": jnp.zeros(2, dtype)},
        "norm": {"gain": jnp.ones(8, dtype)},
    }


def make_grads(params, steps=STEPS, dtype=None):
    """Returns stacked gradients that mostly flip their sign from step to step."""
    rng = np.random.default_rng(0)
    signs = np.resize([1, -1, 1, 1, -1], steps)

    def stack(leaf):
        values = (signs * rng.uniform(0.5, 1.5, (steps, *leaf.shape)).T).T
        return values.astype(dtype or leaf.dtype)

    return jax.tree.map(stack, params)


def nth(tree, index):
    return jax.tree.map(lambda x: x[index], tree)


def step(tx, carry, grads):
    params, state = carry
    updates, state = tx.update(grads, state, params)
    return (optax.apply_updates(params, updates), state), updates


def scan(tx, params, grads=None, state=None):
    """Returns the final parameters and state, and every update."""
    grads = make_grads(params) if grads is None else grads

    def run(params, state, grads):
        state = tx.init(params) if state is None else state
        return jax.lax.scan(partial(step, tx), (params, state), grads)

    (params, state), updates = jax.jit(run)(params, state, grads)
    return params, state, updates


def assert_adapted(state):
    """Guards against a case that passes because nothing happened."""
    metrics = gcr.gcr_metrics(state)
    assert 0 < metrics["conflict_rate"] <= 1
    assert np.isfinite(metrics["lr_scale"])


def assert_same(actual, expected):
    chex.assert_trees_all_close(actual, expected, rtol=1e-4, atol=1e-6)


def test_scale_really_changes(case):
    tx, params = case(), make_params()
    scales = [
        gcr.gcr_metrics(scan(tx, params, make_grads(params, n))[1])["lr_scale"] for n in (2, 8)
    ]
    assert (scales[0] == scales[1]) == (case.factory is gcr.track_gcr)


@pytest.mark.usefixtures("strict")
def test_one_compilation_with_donation_from_the_start(case):
    tx, params = case(), make_params()
    chex.clear_trace_counter()
    jitted = jax.jit(chex.assert_max_traces(lambda *args: step(tx, *args), 1), donate_argnums=0)
    grads, carry = make_grads(params), (params, tx.init(params))
    types = jax.tree.map(jax.typeof, carry)
    for index in range(STEPS):
        buffers = [leaf.unsafe_buffer_pointer() for leaf in jax.tree.leaves(carry)]
        assert len(set(buffers)) == len(buffers)
        carry, _ = jitted(carry, nth(grads, index))
        assert jax.tree.map(jax.typeof, carry) == types
    assert_adapted(carry[1])


def test_eager_steps_compile_only_once(case, caplog):
    tx, params = case(), make_params()
    grads, carry = make_grads(params), (params, tx.init(params))
    for index in range(STEPS):
        with jax.log_compiles(index > 1):
            carry, _ = step(tx, carry, nth(grads, index))
    assert not caplog.records
    assert_adapted(carry[1])


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize("x64", [False, True])
def test_every_dtype_carries_through_scan_and_cond(case, x64):
    dtypes = ["float16", "bfloat16", "float32", "complex64"] + ["float64", "complex128"] * x64
    with jax.enable_x64(x64):
        tx, params = case(), {name: {"w": jnp.ones(2, name)} for name in dtypes}

        def guarded(grads, state, params):
            update = partial(tx.update, grads, state, params)
            return jax.lax.cond(grads["float32"]["w"][0] != 0, update, lambda: (grads, state))

        grads = make_grads(params, PAST_SEARCH)
        _, state, updates = scan(optax.GradientTransformation(tx.init, guarded), params, grads)
        chex.assert_tree_all_finite(updates)
        chex.assert_trees_all_equal_dtypes(updates, params)
        assert gcr.gcr_metrics(state)["lr_scale"].dtype == jnp.float32
        assert_adapted(state)


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize("scalar", [np.float64, jnp.float32])
def test_hyperparameter_types_change_no_dtype(case, scalar):
    params = make_params(jnp.bfloat16)
    numbers = {k: scalar(v) for k, v in case.arguments.items() if isinstance(v, int | float)}
    with jax.enable_x64(True):
        actual = jax.eval_shape(partial(scan, case(**numbers)), params)
    expected = jax.eval_shape(partial(scan, case()), params)
    chex.assert_trees_all_equal_dtypes(actual, expected)
    chex.assert_trees_all_equal_dtypes(actual[2], params)


@pytest.mark.parametrize("grad_dtype", [jnp.bfloat16, np.float32])
def test_bfloat16_parameters_alone_and_in_multi_steps(case, grad_dtype):
    params = make_params(jnp.bfloat16)
    grads = make_grads(params, dtype=grad_dtype)
    trained, state, updates = scan(case(), params, grads)
    chex.assert_trees_all_equal_dtypes(updates, grads)
    chex.assert_trees_all_equal_dtypes(trained, params)
    assert_adapted(state)

    tx = optax.MultiSteps(case(), 2)
    jitted, carry = jax.jit(partial(step, tx)), (params, tx.init(params))
    for index in range(2 * STEPS):
        carry, _ = jitted(carry, nth(grads, index // 2))
    assert_adapted(carry[1])


@pytest.mark.parametrize("size", [1e-5, 300, 1j])
def test_opposed_gradients_conflict_in_float16_and_complex(case, size):
    dtype = np.complex64 if size == 1j else np.float16
    params = {
        "layer": {"w": jnp.zeros(1000, dtype)}
    }  # so that the search's first, tiny steps move them
    grads = np.outer(np.resize([size, -size], STEPS), np.ones(1000)).astype(dtype)
    _, state, _ = scan(case(), params, {"layer": {"w": grads}})
    # The search weighs its votes, and every other one agrees with the way travelled.
    assert gcr.gcr_metrics(state)["conflict_rate"] > (0.3 if case.searches else 0.999)
    own = state._replace(inner_state=None)
    scalars = [leaf for leaf in jax.tree.leaves(own) if leaf.size == 1]
    assert {leaf.dtype.name for leaf in scalars} == {"float32", "int32"}


@pytest.mark.parametrize("bare", [False, True])
def test_odd_leaves_keep_their_shapes(case, bare):
    odd = {"scalar": jnp.ones(()), "empty": {"w": jnp.ones((0, 3))}, "none": None}
    params = jnp.ones(3) if bare else odd
    trained, state, _ = scan(case(), params)
    chex.assert_trees_all_equal_shapes_and_dtypes(trained, params)
    assert_adapted(state)


def test_inject_hyperparams(case):
    inject = optax.inject_hyperparams(case.factory, static_args=["inner"] * case.wraps)
    params = make_params()
    assert_same(scan(inject(**case.arguments), params)[2], scan(case(), params)[2])
    with pytest.raises(ValueError, match=case.varied):
        inject(**case.arguments | {case.varied: -1}).init(params)


def test_vmap_over_a_hyperparameter_equals_separate_runs(case):
    params = make_params()

    def run(value):
        trained, state, _ = scan(case(**{case.varied: value}), params)
        return trained, gcr.gcr_metrics(state)

    values = jnp.array([1, 2]) * case.arguments[case.varied]
    together, alone = jax.jit(jax.vmap(run))(values), jax.jit(run)
    for index in range(2):
        assert_same(nth(together, index), alone(values[index]))


def test_multi_steps_equals_the_means(case):
    params = make_params()
    grads = make_grads(params)
    halves = jax.tree.map(lambda g: np.stack([g + 1, g - 1], 1).reshape(-1, *g.shape[1:]), grads)
    trained, state, _ = scan(optax.MultiSteps(case(), 2), params, halves)
    expected, expected_state, _ = scan(case(), params, grads)
    assert_same((trained, gcr.gcr_metrics(state)), (expected, gcr.gcr_metrics(expected_state)))


def test_masked_and_partition_with_an_empty_group(case):
    params = make_params()
    grads = make_grads(params)
    alone = scan(case(), {"dense": params["dense"]}, {"dense": grads["dense"]})[0]["dense"]
    transforms = {"ours": case(), "unused": case(), "frozen": optax.set_to_zero()}
    for tx in (
        optax.masked(case(), {"dense": True, "norm": False}),
        optax.partition(transforms, {"dense": "ours", "norm": "frozen"}),
    ):
        assert_same(scan(tx, params, grads)[0]["dense"], alone)


def test_extra_arguments_are_accepted_and_passed_on(case):
    seen = []

    def spy(updates, state, params=None, **extra):
        seen.append(extra)
        return updates, state

    inner = optax.GradientTransformationExtraArgs(lambda params: (), spy)
    tx, params = case(inner=inner) if case.wraps else case(), make_params()
    assert isinstance(tx, optax.GradientTransformationExtraArgs)
    jax.eval_shape(lambda p: tx.update(p, tx.init(p), p, unknown="x"), params)
    assert seen == [{"unknown": "x"}] * case.wraps


@pytest.mark.parametrize("bad", [0.0, np.nan, np.inf])
def test_bad_gradients_do_not_count_and_poison_nothing(case, bad):
    tx, params = case(), make_params()

    @jax.jit
    def run(signs):
        def update(state, sign):
            state = tx.update(optax.tree.full_like(params, sign), state, params)[1]
            return state, state._replace(inner_state=None)

        return jax.lax.scan(update, tx.init(params), signs)

    # Every step that can count conflicts, so one counted as agreement would lower the rate.
    last, states = run(np.float32([bad, 1, -1, 1, -1, bad, bad, bad]))
    chex.assert_tree_all_finite(states)
    if case.searches:
        assert last.search.votes == 4
    elif case.wraps or bad == 0:  # an inner optimizer with a memory keeps a NaN for good
        assert gcr.gcr_metrics(last)["conflict_rate"] == pytest.approx(1)
    last, _ = run(np.float32([bad] * STEPS))
    assert np.isnan(gcr.gcr_metrics(last)["conflict_rate"])


def compile_step(tx, params):
    carry = (params, jax.eval_shape(tx.init, params))
    jitted = jax.jit(lambda carry, grads: step(tx, carry, grads)[0], donate_argnums=0)
    return jitted.lower(carry, params).compile()


@pytest.mark.cpu
def test_no_model_sized_copy(case):
    params = {"layer": {"w": jax.ShapeDtypeStruct((512, 300), np.float32)}}
    text = compile_step(case(), params).as_text()
    copies = partial(re.findall, r"\[512,300\]\S* copy\(")
    assert "[512,300]" in text
    assert not copies(text[text.index("\nENTRY") :])
    assert len(copies(text)) == case.searches  # the origin's, in a loop that seldom runs


@pytest.mark.cpu
def test_auto_adamw_passes_over_the_model_only_as_often_as_adamw_outside_its_branches():
    def passes(tx):
        text = compile_step(tx, [jax.ShapeDtypeStruct((512, 300), np.float32)]).as_text()
        entry = text[text.index("\nENTRY") :]
        large = re.findall(r"(%\S+) = f32\[512,300\]", entry)
        inputs = re.findall(r" fusion\((.*?)\), kind", entry)
        return sum(bool(set(large) & set(re.findall(r"%[^,\s]+", x))) for x in inputs)

    assert passes(gcr.auto_adamw(100)) == passes(optax.adamw(1e-3)) > 0


@pytest.mark.cpu
def test_auto_adamw_measures_leaves_of_one_shape_without_scratch_memory():
    params = [jax.ShapeDtypeStruct((512, 512), np.float32)] * 3
    memory = compile_step(gcr.auto_adamw(100), params).memory_analysis()
    assert memory.temp_size_in_bytes < 512 * 512


def shard(tree, mesh, leading=()):
    def put(x):
        spec = P(*leading, "x") if x.shape[len(leading)] == 8 else P()
        return jax.device_put(x, NamedSharding(mesh, spec))

    return jax.tree.map(put, tree)


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.cpu
def test_eight_devices_equal_one(case, axis_type):
    tx, params = case(), make_params()
    grads = make_grads(params, PAST_SEARCH)
    expected, _, _ = scan(tx, params, grads)
    mesh = jax.make_mesh((8,), ("x",), axis_types=(axis_type,))
    with jax.set_mesh(mesh):
        params, grads = shard(params, mesh), shard(grads, mesh, leading=(None,))
        start = tx.init(params)
        trained, state, _ = scan(tx, params, grads, start)
    kernels = [leaf for leaf in jax.tree.leaves((start, state)) if leaf.shape == (8, 2)]
    assert {leaf.addressable_shards[0].data.shape for leaf in kernels} == {(1, 2)}
    assert_same(jax.device_get(trained), jax.device_get(expected))


@pytest.mark.cpu
def test_a_billion_sharded_parameters_need_only_scalar_reductions(case):
    mesh = jax.make_mesh((8,), ("x",), axis_types=(AxisType.Explicit,))
    weight = jax.ShapeDtypeStruct((2**14, 2**14), np.float32, sharding=NamedSharding(mesh, P("x")))
    with jax.set_mesh(mesh):
        compiled = compile_step(case(), {f"layer{i}": {"w": weight} for i in range(4)})
    text = compiled.as_text()
    assert not re.search(r"all-gather|all-to-all|collective-permute|\[16384,16384\]", text)
    reduced = re.findall(r"= (.*) all-reduce(?:-start)?\(", text)
    assert reduced
    assert set(re.findall(r"\[(.*?)\]", " ".join(reduced))) == {""}


@pytest.mark.parametrize("mapper", ["shard_map", "pmap"])
@pytest.mark.cpu
def test_split_gradients_give_one_decision(case, mapper):
    params = make_params()
    if mapper == "pmap":  # it splits every leaf; `shard_map` also gets a replicated one
        del params["dense"]["bias"]
    rng = np.random.default_rng(2)
    grads = make_grads(params, PAST_SEARCH)
    grads = jax.tree.map(lambda g: g * np.float32(rng.normal(size=g.shape)), grads)

    def run(tx, params, grads):
        trained, state, _ = scan(tx, params, grads)
        return trained, gcr.gcr_metrics(state)

    expected, split_run = run(case(), params, grads), partial(run, case(axis_name="x"))
    if mapper == "pmap":
        trained, metrics = jax.device_get(jax.pmap(split_run, "x", in_axes=(0, 1))(params, grads))
        assert all(len(set(values)) == 1 for values in metrics.values())
        actual = trained, nth(metrics, 0)
    else:
        mesh = jax.make_mesh((8,), ("x",), axis_types=(AxisType.Auto,))
        specs = jax.tree.map(lambda x: P("x") if len(x) == 8 else P(), params)
        stacked = jax.tree.map(lambda spec: P(None, *spec), specs)
        mapped = jax.shard_map(
            split_run, mesh=mesh, in_specs=(specs, stacked), out_specs=(specs, P())
        )
        actual = jax.jit(mapped)(params, grads)
    assert_same(jax.device_get(actual), jax.device_get(expected))


def flipping_loss(outputs, index):
    return outputs.mean() * (-1) ** index


def test_linen_train_state(case):
    model, x = nn.Dense(2), jnp.ones((4, 3))
    state = TrainState.create(
        apply_fn=model.apply, params=model.init(jax.random.key(0), x), tx=case()
    )

    @jax.jit
    def train(state, index):
        grads = jax.grad(lambda p: flipping_loss(state.apply_fn(p, x), index))(state.params)
        return state.apply_gradients(grads=grads)

    for index in range(STEPS):
        state = train(state, index)
    assert_adapted(state.opt_state)


def test_equinox(case):
    tx, model = case(), eqx.nn.MLP(3, 2, 4, 1, key=jax.random.key(0))
    state = tx.init(eqx.filter(model, eqx.is_array))

    @eqx.filter_jit
    def train(model, state, index):
        grads = eqx.filter_grad(lambda m: flipping_loss(m(jnp.ones(3)), index))(model)
        updates, state = tx.update(grads, state, eqx.filter(model, eqx.is_array))
        return eqx.apply_updates(model, updates), state

    for index in range(STEPS):
        model, state = train(model, state, jnp.int32(index))
    assert_adapted(state)


@pytest.mark.cpu
def test_nnx_with_partitioning(case):
    mesh = jax.make_mesh((2,), ("x",), axis_types=(AxisType.Auto,))
    init = nnx.with_partitioning(nnx.initializers.lecun_normal(), (None, "x"))

    @nnx.jit
    def train(model, optimizer, index):
        optimizer.update(model, nnx.grad(lambda m: flipping_loss(m(jnp.ones(3)), index))(model))

    with jax.set_mesh(mesh):
        model = nnx.Sequential(nnx.Linear(3, 2, kernel_init=init, rngs=nnx.Rngs(0)))
        optimizer = nnx.Optimizer(model, case(), wrt=nnx.Param)
        for index in range(STEPS):
            train(model, optimizer, index)
        assert_adapted(optimizer.opt_state)
        names = {key for key in gcr.gcr_metrics(optimizer.opt_state) if key.startswith("lr_scale/")}
    assert names == ({"lr_scale/layers/0"} if case.arguments.get("groups") else set())


def test_logged_scale_is_the_applied_one(case):
    params = make_params()
    grads = make_grads(params)
    tx = optax.apply_if_finite(optax.chain(optax.identity(), case()), 1)

    def logged_step(carry, grads):
        carry, updates = step(tx, carry, grads)
        return carry, (updates, gcr.gcr_metrics(carry[1]))

    _, (updates, metrics) = jax.lax.scan(logged_step, (params, tx.init(params)), grads)
    inner = case.arguments.get("inner") or {
        gcr.adagcr: optax.sgd(0.5, 0.25),
        gcr.auto_sgd: optax.sgd(1.0, 0.25),
        gcr.auto_adamw: optax.adamw(1.0, b1=0.25, weight_decay=0.0),
    }.get(case.factory)
    unscaled = scan(inner, params, grads)[2]["dense"]["bias"]
    scales = metrics.get("lr_scale/dense", metrics["lr_scale"])
    np.testing.assert_allclose(updates["dense"]["bias"], scales[:, None] * unscaled, atol=1e-6)


def test_restored_mid_epoch_continues_bit_for_bit(case, tmp_path):
    tx, params = case(), make_params()
    grads = make_grads(params, PAST_SEARCH)
    params, state, _ = scan(tx, params, nth(grads, slice(4)))
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "state", state)
        checkpointer.wait_until_finished()
        from_orbax = checkpointer.restore(tmp_path / "state", tx.init(params))
    from_flax = serialization.from_bytes(tx.init(params), serialization.to_bytes(state))
    go_on = jax.jit(lambda state: scan(tx, params, nth(grads, slice(4, None)), state))
    chex.assert_trees_all_equal(go_on(state), go_on(from_orbax), go_on(from_flax))


def test_counters_near_the_int32_limit(case):
    params = make_params()
    if case.searches:
        tx, late = case(total_steps=INT32_MAX), {"steps_done": INT32_MAX - 4}
    else:
        tx = case(steps_per_epoch=INT32_MAX)
        late = {"steps_into_epoch": INT32_MAX - 2, "epochs_done": INT32_MAX}
    _, state, _ = scan(tx, params)
    state = state._replace(**{name: jnp.int32(value) for name, value in late.items()})
    _, state, updates = scan(tx, params, state=state)
    counters = jax.tree.leaves(state._replace(orientation=None))
    assert all(np.all(leaf >= 0) for leaf in counters if leaf.dtype == np.int32)
    assert np.all(np.abs(updates["dense"]["bias"][-1]) > 0)
    assert_adapted(state)


def test_tree_utilities(case):
    tx, params = case(), make_params()
    _, state, _ = scan(tx, params)
    marked = optax.tree.map_params(tx, lambda _, spec: spec, state, optax.tree.full_like(params, 7))
    shaped = [leaf for leaf in jax.tree.leaves(marked) if leaf.shape == (8, 2)]
    assert shaped
    assert all(np.all(leaf == 7) for leaf in shaped)
    assert_same(gcr.gcr_metrics(marked), gcr.gcr_metrics(state))
    for name in ("scale", "count", "step", "learning_rate"):
        assert optax.tree.get(state._replace(inner_state=None), name) is None
