"""The prior predictive distribution, p(y) = ∫ p(y | θ) p(θ) dθ.

It is the posterior predictive distribution of a fit that has seen no responses, so the prior takes
the posterior's place and the same code predicts from both.
"""

from dataclasses import replace

import numpy as np

from bayesreg.inference.base import Inference, Known
from bayesreg.inference.quadrature import normal_prior
from bayesreg.likelihoods.problem import Problem, Solution
from bayesreg.likelihoods.random_intercept import RandomIntercept
from bayesreg.posterior.base import Estimate, Posterior
from bayesreg.posterior.draws import Draws


class PriorSolution(Solution):
    """A problem with its prior in place of a posterior."""


def before_data(problem: Problem, prior: Posterior) -> PriorSolution:
    """The solution that predicts from this proper prior: exactly, if the errors are normal."""
    if not problem.likelihood.iid_normal or problem.region is not None:
        prior = _draws(problem, prior)
    elif not (free := problem.regression.prior).scaled:
        prior = problem.regression.embed(Inference(normal_prior(free), Known(0.0))).posterior
    unseen = replace(problem, likelihood=problem.likelihood.before_data())
    return PriorSolution(unseen, Inference(prior, Known(0.0)), prior, Estimate(0.0))


def _draws(problem: Problem, prior: Posterior) -> Draws:
    sample = prior.sample(problem.simulation.draws, problem.simulation.rng("prior predictive"))
    names = [name for name, _ in problem.likelihood.parameters]
    tails = {name: float(np.min(prior.parameter(name).tail_index)) for name in names}
    tail_index = float(np.min(prior.linear(np.eye(sample.beta.shape[1])).tail_index))
    if isinstance(problem.likelihood, RandomIntercept):  # an effect has the tails of στ
        tail_index = min(tail_index, 2 * tails["sigma2"], tails[names[-1]])
    parameters = {name: sample.parameters[name] for name in names}
    return Draws(sample._replace(parameters=parameters), tail_index, tails)
