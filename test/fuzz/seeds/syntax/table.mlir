func.func @f(%a: vector<3xf32>) {
  %r = lanes.view %a, %a <table [5, -1, 0, 0]> : vector<3xf32>, vector<3xf32> into vector<2x2xf32>
  return
}
