func.func @f(%a: vector<3xf32>) {
  %r = registers.relayout %a <2x2, <table [0, 1, 2, -1]>> : vector<3xf32>
  return
}
