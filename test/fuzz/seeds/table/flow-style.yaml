%YAML 1.2
---
{version: 1, ops: [{name: "a.b", def: 'O[i] = X[i + 1] - X[i]', doc: "\u00e9\n"}, {name: c, def: "O[] = k", attrs: {k: -2}}]} # end
