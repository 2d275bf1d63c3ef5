"""The table of the topics of exercises. To add a topic, write its prompt and its solution, and add a row."""

from collections.abc import Callable
from dataclasses import dataclass

from ..steps.context import DerivationContext
from . import prompts
from .problems import Problem
from .solutions import SolutionWriter


@dataclass(frozen=True)
class ExerciseTopic:
    """How to ask and to solve a question. ``needs_eigenvalues`` if the answer is a function of time."""

    ask: Callable[[DerivationContext, Problem], prompts.Prompt]
    solve: Callable[[SolutionWriter], None]
    needs_eigenvalues: bool = False


EXERCISE_TOPICS = {
    "generator": ExerciseTopic(prompts.ask_generator, SolutionWriter.solve_generator),
    "holding-times": ExerciseTopic(prompts.ask_holding_times, SolutionWriter.solve_holding_times),
    "jump-chain": ExerciseTopic(prompts.ask_jump_chain, SolutionWriter.solve_jump_chain),
    "classes": ExerciseTopic(prompts.ask_classes, SolutionWriter.solve_classes),
    "absorption": ExerciseTopic(prompts.ask_absorption, SolutionWriter.solve_absorption),
    "stationary": ExerciseTopic(prompts.ask_stationary, SolutionWriter.solve_stationary),
    "balance": ExerciseTopic(prompts.ask_balance, SolutionWriter.solve_balance),
    "detailed-balance": ExerciseTopic(prompts.ask_detailed_balance, SolutionWriter.solve_detailed_balance),
    "queue": ExerciseTopic(prompts.ask_queue, SolutionWriter.solve_queue),
    "hitting": ExerciseTopic(prompts.ask_hitting, SolutionWriter.solve_hitting),
    "kolmogorov": ExerciseTopic(prompts.ask_kolmogorov, SolutionWriter.solve_kolmogorov, needs_eigenvalues=True),
    "means": ExerciseTopic(prompts.ask_means, SolutionWriter.solve_means, needs_eigenvalues=True),
    "estimate": ExerciseTopic(prompts.ask_estimate, SolutionWriter.solve_estimate),
    "variance": ExerciseTopic(prompts.ask_variance, SolutionWriter.solve_variance),
}
