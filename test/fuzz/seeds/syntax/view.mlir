func.func @f(%a: vector<2x[4]xi8>) {
  %r = lanes.view %a <strided [[4] by 1] offset [4]> : vector<2x[4]xi8> into vector<[4]xi8>
  return
}
