"""Metrics, which follow the quality of predictions over many batches. Their values are Python floats."""

from mxnet import ndarray  # GluonTS imports it from here
from mxnet.metric.base import (
    CompositeEvalMetric,
    CustomMetric,
    EvalMetric,
    alias,
    check_label_shapes,
    create,
    np,
    register,
)
from mxnet.metric.classification import F1, MCC, PCC, Accuracy, TopKAccuracy
from mxnet.metric.likelihood import Caffe, CrossEntropy, Loss, NegativeLogLikelihood, Perplexity, Torch
from mxnet.metric.regression import MAE, MSE, RMSE, PearsonCorrelation
