"""The step that a GPU runs by default, compiled by XLA for the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from bcn.config import preset
from bcn.data.pipeline import Stream
from bcn.models import LiftedNetwork
from bcn.training.examples import Part, fresh_examples
from bcn.training.step import TrainingStep
from tests.bcn import toys

# XLA draws other dropout masks. With this fraction there are two patch counts to compile, not four.
CONFIG = replace(toys.LIFTED, dropout=0, kept_patches=0.05, rehearsals=2)
STEP_COUNT, SEED = 4, 8


def run_steps(dataset, xla):
    """Run the modern preset's step at a learning rate of 0, and return it with its losses.

    Rounding decides the eigenvectors of a singular covariance, so updated weights would differ.
    test_optimizer.py and test_processes.py compare the updates, on gradients of full rank.
    """
    examples = fresh_examples([Part(dataset, np.arange(len(dataset)))], CONFIG).examples
    recipe = replace(preset("modern").recipe, xla=xla, precision="float32")
    step = TrainingStep(lambda: LiftedNetwork(CONFIG), Stream(examples, SEED), recipe)
    toys.fill_backbone(step.model)
    batches = step.batches(0, 4)
    logs = step.read([step(batches, index, 0.0) for index in range(STEP_COUNT)])
    return step, [row["loss"] for row in logs]


def list_operation_types(nodes, functions):
    """List the types of `nodes`, and those in the functions that they call."""
    types = [node.op for node in nodes]
    for name in {value.func.name for node in nodes for value in node.attr.values()} - {""}:
        types += list_operation_types(functions[name].node_def, functions)
    return types


@pytest.fixture(scope="module")
def compiled_run(sticks):
    return run_steps(sticks, xla=True)


def test_xla_step_matches_the_uncompiled_step_across_patch_counts(compiled_run, sticks):
    step, losses = compiled_run
    batches = step.stream.dataset(0, 4).take(STEP_COUNT)
    assert {batch["patches"].shape[1] for batch, _ in batches} == {1, 16}
    expected_step, expected_losses = run_steps(sticks, xla=False)
    assert losses == pytest.approx(expected_losses, rel=1e-4)
    slot_pairs = zip(step.optimizer.slots, expected_step.optimizer.slots, strict=True)
    for slots, expected_slots in slot_pairs:
        index = 2 if len(slots) == 4 else 0  # SOAP's covariance, or Adam's mean gradient
        expected = expected_slots[index].numpy()
        tolerance = 1e-6 + 0.01 * np.abs(expected).max()
        np.testing.assert_allclose(slots[index], expected, atol=tolerance)


def test_xla_compiles_gradients_and_update_but_no_eigendecomposition(compiled_run):
    step, _ = compiled_run
    arguments = step.batches(0, 4), tf.constant(0), tf.constant(0.0), tf.constant(False)
    graph = step._run.get_concrete_function(*arguments).graph.as_graph_def()
    functions = {function.signature.name: function for function in graph.library.function}
    calls = [node for node in graph.node if "_XlaMustCompile" in node.attr]
    compiled_types = list_operation_types(calls, functions)
    assert {"Softmax", "ResourceApplyAdam", "Rsqrt"} <= set(compiled_types)
    assert "SelfAdjointEigV2" not in compiled_types
    assert "SelfAdjointEigV2" in list_operation_types(graph.node, functions)
