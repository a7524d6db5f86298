# Special functions. These entries may call those of arithmetic.yaml and activations.yaml.
# Stored programs use these definitions, so none may change its meaning.

version: 1
ops:
  - name: log_add_exp
    doc: The logarithm of the sum of the exponentials.
    def: O[...] = select(X[...] == Y[...], X[...] + 0.6931471805599453, max(X[...], Y[...]) + log1p(exp(-abs(X[...] - Y[...]))))
