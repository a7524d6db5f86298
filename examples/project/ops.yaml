version: 1
ops:
  - name: distances_to
    doc: The squared distance from each row of P to Q.
    def: D[i] += (P[i, k] - Q[k]) * (P[i, k] - Q[k])
