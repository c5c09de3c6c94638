"""CR2 and its degrees of freedom from n × n matrices, as the papers write them."""

import numpy as np
import pandas as pd
import patsy
from scipy import stats


class DenseCR2:
    def __init__(self, formula, data, cluster, weights=None):
        y, X = patsy.dmatrices(formula, data, return_type="dataframe")
        root = np.sqrt(data[weights].to_numpy(float)) if weights else np.ones(len(y))
        self.names, X, y = list(X), X.to_numpy() * root[:, None], y.to_numpy()[:, 0] * root
        self.bread = np.linalg.pinv(X, rcond=1e-11)
        self.M = np.eye(len(y)) - X @ self.bread
        self.b, self.e = self.bread @ y, self.M @ y
        self.s2 = self.e @ self.e / np.trace(self.M)
        codes = data.groupby(cluster).ngroup().to_numpy()
        self.members = pd.get_dummies(codes).to_numpy(float)
        self.A = np.zeros_like(self.M)
        for rows in self.members.T > 0:
            values, vectors = np.linalg.eigh(self.M[np.ix_(rows, rows)])
            kept = values > 1e-9
            self.A[np.ix_(rows, rows)] = vectors[:, kept] / values[kept] ** 0.5 @ vectors[:, kept].T

    def weights(self, *names):
        return np.array([np.array(self.names) == name for name in names], dtype=float)

    def cov(self, C):
        scores = (C @ self.bread @ self.A * self.e) @ self.members
        return scores @ scores.T

    def eta(self, C):
        """Equation 13 of Pustejovsky and Tipton (2018); for one row, Bell and McCaffrey's df."""
        loadings = np.linalg.qr((C @ self.bread).T)[0].T @ self.A
        p = [self.M @ (row[:, None] * self.members) for row in loadings]
        variance = sum(np.sum((s.T @ t) * (t.T @ s) + (s.T @ s) * (t.T @ t)) for s in p for t in p)
        return len(C) * (len(C) + 1) / variance

    def t(self, c):
        C = np.atleast_2d(c)
        return stats.t(self.eta(C), (C @ self.b)[0], self.cov(C)[0, 0] ** 0.5)

    def intervals(self, names):
        return [self.t(c).interval(0.95) for c in self.weights(*names)]

    def f_test(self, C):
        q, eta, d = len(C), self.eta(C), C @ self.b
        F = d @ np.linalg.solve(self.cov(C), d) * (eta - q + 1) / (eta * q)
        return F, eta - q + 1, stats.f.sf(F, q, eta - q + 1)
