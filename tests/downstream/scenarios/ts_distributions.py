"""GluonTS's distributions, which lean on special functions, linear algebra and their gradients."""

import contextlib

import numpy as np
from gluonts.mx import distribution as d
from gluonts.mx.distribution.box_cox_transform import InverseBoxCoxTransformOutput

from downstream.harness import draw_weights, scenario
from mxnet import autograd, gluon, nd

ROWS = 6
REAL = np.linspace(-1.7, 2.1, ROWS)
POSITIVE, UNIT = np.exp(REAL), np.linspace(0.1, 0.9, ROWS)
COUNTS = np.array([0, 1, 2, 0, 2, 1])
TRIPLES = np.array([[0, 1, 3], [2, 1, 1], [4, 0, 0]] * 2)

# How to make each output layer, and values in its support.
OUTPUTS = {
    "Gaussian": (d.GaussianOutput, REAL),
    "StudentT": (d.StudentTOutput, REAL),
    "Laplace": (d.LaplaceOutput, REAL),
    "Gamma": (d.GammaOutput, POSITIVE),
    "GenPareto": (d.GenParetoOutput, POSITIVE),
    "Beta": (d.BetaOutput, UNIT),
    "InflatedBeta": (d.ZeroAndOneInflatedBetaOutput, np.linspace(0, 1, ROWS)),
    "LogitNormal": (d.LogitNormalOutput, UNIT),
    "Poisson": (d.PoissonOutput, COUNTS),
    "NegativeBinomial": (d.NegativeBinomialOutput, COUNTS),
    "Categorical": (lambda: d.CategoricalOutput(3), COUNTS),
    "Binned": (lambda: d.BinnedOutput(nd.array([-1, 0, 0.5, 2])), REAL),
    "PiecewiseLinear": (lambda: d.PiecewiseLinearOutput(4), REAL),
    "ISQF": (lambda: d.ISQFOutput(3, [0.1, 0.5, 0.9]), REAL),
    "Mixture": (lambda: d.MixtureDistributionOutput([d.GaussianOutput(), d.LaplaceOutput()]), REAL),
    "NanMixture": (lambda: d.NanMixtureOutput(d.GaussianOutput()), np.where(COUNTS == 1, np.nan, REAL)),
    "BoxCox": (lambda: d.TransformedDistributionOutput(d.GaussianOutput(), [InverseBoxCoxTransformOutput()]), POSITIVE),
    "Dirichlet": (lambda: d.DirichletOutput(3), (TRIPLES + 1) / 7),
    "DirichletMultinomial": (lambda: d.DirichletMultinomialOutput(3, 4), TRIPLES),
    "MultivariateGaussian": (lambda: d.MultivariateGaussianOutput(3), TRIPLES / 4),
    "LowrankGaussian": (lambda: d.LowrankMultivariateGaussianOutput(3, 2), TRIPLES / 4),
}
IMPERATIVE_ONLY = ("LogitNormal", "Categorical")  # MXNet cannot hybridize them


class Likelihood(gluon.HybridBlock):
    def __init__(self, output):
        super().__init__()
        self.output = output
        with self.name_scope():
            self.project = output.get_args_proj()

    def hybrid_forward(self, F, features, values):
        return self.output.distribution(self.project(features)).loss(values)


@scenario(name=list(OUTPUTS))
def distributions(name):
    make_output, values = OUTPUTS[name]
    net, values, features = Likelihood(make_output()), nd.array(values), nd.array(np.random.normal(size=(ROWS, 4)))
    net.initialize()
    net(features, values)
    draw_weights(net, gain=0.5)
    features.attach_grad()
    results = {}
    for mode in ("imperative", "hybridized"):
        net.hybridize(mode == "hybridized" and name not in IMPERATIVE_ONLY)
        with autograd.record():
            loss = net(features, values)
        loss.backward()
        results[mode] = loss, features.grad.copy()
    net.hybridize(False)
    distribution = net.output.distribution(net.project(features))
    for moment in ("mean", "stddev"):
        with contextlib.suppress(NotImplementedError):  # one that only we lacked would be missed in the comparison
            results[moment] = getattr(distribution, moment)
    with contextlib.suppress(NotImplementedError):
        results["cdf"] = distribution.cdf(values)
    return results
