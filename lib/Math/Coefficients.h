// Written by scripts/fit_math_coefficients.py: change that script, not this file.
// Errors are relative, in units of 2^-24 (f32) or 2^-53 (f64, precise).

#ifndef PLEAT_MATH_COEFFICIENTS_H
#define PLEAT_MATH_COEFFICIENTS_H

#include "Math/Table.h"

namespace pleat::formula {

inline constexpr Constant kHalfPi{0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54};

inline constexpr Constant kLn2{0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};

inline constexpr Constant kLog2E{0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56};

inline constexpr Constant kLog10E{0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57};

/// log(2); a multiple of the first piece by an exponent is exact
inline constexpr Table kLn2Pieces{{{0x1.62e4p-1}, {0x1.7f7d1cp-20}},
                                  {{0x1.62e42fefa4p-1}, {-0x1.8432a1b0e2634p-43}}};

/// pi / 2, in pieces of full precision
inline constexpr Table kHalfPiPieces{
    {{0x1.921fb6p+0}, {-0x1.777a5cp-25}, {-0x1.ee59dap-50}},
    {{0x1.921fb54442d18p+0}, {0x1.1a62633145c07p-54}, {-0x1.f1976b7ed8fbcp-110}}};

/// pi / 2; small multiples of all but the last piece are exact
inline constexpr Table kHalfPiShortPieces{
    {{0x1.922p+0}, {-0x1.2aep-18}, {-0x1.deap-31}, {0x1.184p-44}, {0x1.a62634p-58}},
    {{0x1.921fb548p+0}, {-0x1.de973dc8p-31}, {-0x1.9d9cceb8p-62}, {-0x1.1fc8f8cbb5bf7p-93}}};

/// 2 / pi = sum of digit[j] * 2^(-j * fraction bits)
inline constexpr Table kTwoOverPiDigits{
    {{0x1.45f304p-1},
     {0x1.6e4e44p-1},
     {0x1.529f8p-6},
     {0x1.09d5f4p-1},
     {0x1.f534cp-4},
     {0x1.dc0db4p-1},
     {0x1.14acc8p-1},
     {0x1.e21c8p-2},
     {0x1.07f94p-2}},
    {{0x1.45f306dc9c882p-1}, {0x1.4a7f09d5f47d4p-2}, {0x1.a6ee06db14ac8p-3}, {0x1.278872083fca2p-1},
     {0x1.8eaf7aef1586cp-2}, {0x1.c91b8e9093748p-2}, {0x1.c00c925dd413ap-1}, {0x1.921cfe1deb1cp-4},
     {0x1.62534e7dd1046p-1}, {0x1.7d4baed1213a4p-2}, {0x1.38e04d68befc8p-1}, {0x1.3991d6398353p-4},
     {0x1.cfa4e422fc5d8p-3}, {0x1.bf250763ff12ep-1}, {0x1.ffbc0b301fde4p-1}, {0x1.e2316b414da3ep-1},
     {0x1.b4d9fb3c9f2cp-2},  {0x1.36e9e8c7ecd3cp-1}, {0x1.7fa8b5d49eebp-2},  {0x1.faf97c5ecf41cp-2},
     {0x1.cfbc52949753p-3},  {0x1.7f6bf623f1abap-1}, {0x1.0ac06608df8ep-5}}};

/// exp(x) = 1 + x P(x)
/// Errors: 1.5, 0.04
inline constexpr Table kExp{
    {{0x1.fffff6p-1}, {0x1.fffdc4p-2}, {0x1.555a7ap-3}, {0x1.573adp-5}, {0x1.0fa39cp-7}},
    {{0x1p+0},
     {0x1.000000000000cp-1},
     {0x1.555555555551bp-3},
     {0x1.555555554fe58p-5},
     {0x1.111111111fa05p-7},
     {0x1.6c16c185eebc1p-10},
     {0x1.a01a015591b5p-13},
     {0x1.a0199602b00dfp-16},
     {0x1.71dec5fa52d06p-19},
     {0x1.28b0b33bec5p-22},
     {0x1.ae14de93982cep-26}}};

/// 2^x = 1 + x P(x)
/// Errors: 1.6, 0.052
inline constexpr Table kExp2{
    {{0x1.62e42ap-1}, {0x1.ebf9bap-3}, {0x1.c6b69ap-5}, {0x1.3ceaf8p-7}, {0x1.5bfd58p-10}},
    {{0x1.62e42fefa39efp-1},
     {0x1.ebfbdff82c5a6p-3},
     {0x1.c6b08d704a12cp-5},
     {0x1.3b2ab6fb9fda6p-7},
     {0x1.5d87fe789e96fp-10},
     {0x1.4309130f6cbdbp-13},
     {0x1.ffcbfc6685f06p-17},
     {0x1.62bfc6596be12p-20},
     {0x1.b52522bc15f8fp-24},
     {0x1.e61d43321746dp-28},
     {0x1.e973179a994acp-32}}};

/// expm1(x) = x + x^2 P(x)
/// Errors: 0.23, 0.18
inline constexpr Table kExpm1{
    {{0x1.fffffep-2}, {0x1.5554bp-3}, {0x1.555716p-5}, {0x1.12279ep-7}, {0x1.6b7382p-10}},
    {{0x1.0000000000005p-1},
     {0x1.555555555553bp-3},
     {0x1.55555555521p-5},
     {0x1.1111111118825p-7},
     {0x1.6c16c17f33c9cp-10},
     {0x1.a01a0177fe5cbp-13},
     {0x1.a019a68fffa8p-16},
     {0x1.71de80d5cb11ep-19},
     {0x1.28a2a321a8512p-22},
     {0x1.ae77f8c8fe473p-26}}};

/// expm1(x) = x + x^2 / 2 + x^3 P(x)
/// Errors: 0.0084, 0.0028
inline constexpr Table kExpm1Wide{
    {{0x1.555556p-3}, {0x1.5554f2p-5}, {0x1.11100cp-7}, {0x1.6d4124p-10}, {0x1.a22ddap-13}},
    {{0x1.5555555555559p-3},
     {0x1.555555555554ap-5},
     {0x1.111111110f651p-7},
     {0x1.6c16c16c1c0c4p-10},
     {0x1.a01a01b005bdbp-13},
     {0x1.a01a018736acbp-16},
     {0x1.71ddf808bede9p-19},
     {0x1.27e521a6e575cp-22},
     {0x1.af5f3905ebbe9p-26},
     {0x1.1f046ea70820fp-29}}};

/// sinh(x) = x + x^3 P(x^2)
/// Errors: 0.22, 0.0024, 4e-07
inline constexpr Table kSinh{{{0x1.5554bp-3}, {0x1.1227ap-7}},
                             {{0x1.5555555555559p-3},
                              {0x1.111111110f652p-7},
                              {0x1.a01a01b0053f1p-13},
                              {0x1.71ddf80a073e6p-19},
                              {0x1.af5f36d38b2p-26}},
                             {{0x1.5555555555555p-3, 0x1.5488b9072667ap-57},
                              {0x1.1111111111113p-7},
                              {0x1.a01a01a0186c9p-13},
                              {0x1.71de3a5f07e5fp-19},
                              {0x1.ae641b3765de5p-26},
                              {0x1.61d8e22270823p-33}}};

/// cosh(x) = 1 + x^2 P(x^2)
/// Errors: 0.0017, 0.03, 5e-06
inline constexpr Table kCosh{{{0x1p-1}, {0x1.5554e4p-5}, {0x1.6d5152p-10}},
                             {{0x1.000000000000bp-1},
                              {0x1.5555555550259p-5},
                              {0x1.6c16c18542317p-10},
                              {0x1.a0199781439b9p-16},
                              {0x1.28af86d2c0d9p-22}},
                             {{0x1p-1, -0x1.51f89e12ed6p-62},
                              {0x1.555555555555cp-5},
                              {0x1.6c16c16c13f32p-10},
                              {0x1.a01a01b17b4f8p-16},
                              {0x1.27e4c509992c6p-22},
                              {0x1.1f953a01540f8p-29}}};

/// 2 atanh(x) = 2 x + x^3 P(x^2)
/// Errors: 0.014, 0.011
inline constexpr Table kLog{{{0x1.55557ap-1}, {0x1.995ed6p-2}, {0x1.31e096p-2}},
                            {{0x1.5555555555592p-1},
                             {0x1.999999997ff2bp-2},
                             {0x1.24924941e0829p-2},
                             {0x1.c71c5214811cdp-3},
                             {0x1.74663d04574f6p-3},
                             {0x1.39a1e2daf37a5p-3},
                             {0x1.2f041b8e6ae61p-3}}};

/// atanh(x) = x + x^3 P(x^2)
/// Errors: 8e-05, 7.3e-05, 4.9e-07
inline constexpr Table kLogWide{
    {{0x1.555554p-2, 0x1.fbfc94p-27}, {0x1.999a7ap-3}, {0x1.2438f4p-3}, {0x1.e2f2ep-4}},
    {{0x1.5555555555555p-2, -0x1.6cba1bc93a0acp-57},
     {0x1.9999999999dfdp-3},
     {0x1.249249242b612p-3},
     {0x1.c71c7258dec97p-4},
     {0x1.745cde3d861c2p-4},
     {0x1.3b20aa77b11f3p-4},
     {0x1.0f5cdca4f82b1p-4},
     {0x1.0f628794acbdbp-4}},
    {{0x1.5555555555555p-2, 0x1.59adb717f23fcp-56},
     {0x1.999999999998ep-3, 0x1.014d3e9e2b1a8p-59},
     {0x1.24924924939a9p-3},
     {0x1.c71c71c4c00fdp-4},
     {0x1.745d1877b8559p-4},
     {0x1.3b1353dd9f3b4p-4},
     {0x1.1122931f73abp-4},
     {0x1.ddf2547a0cddap-5},
     {0x1.eced0e192dc37p-5}}};

/// sin(x) = x + x^3 P(x^2)
/// Errors: 0.11, 0.003, 4.1e-06
inline constexpr Table kSin{{{-0x1.55554cp-3}, {0x1.110ed4p-7}, {-0x1.9f6f2p-13}, {0x1.5da7f2p-19}},
                            {{-0x1.5555555555555p-3},
                             {0x1.11111111110c6p-7},
                             {-0x1.a01a01a014aa3p-13},
                             {0x1.71de3a5289248p-19},
                             {-0x1.ae6454c83cb29p-26},
                             {0x1.6123c9ae52034p-33},
                             {-0x1.ae42969ce0197p-41},
                             {0x1.8818510091f97p-49}},
                            {{-0x1.5555555555555p-3, -0x1.5485ce1e226e8p-57},
                             {0x1.1111111111111p-7, -0x1.0b5d27efcfc04p-62},
                             {-0x1.a01a01a019fd6p-13},
                             {0x1.71de3a5569a1dp-19},
                             {-0x1.ae64567d356f5p-26},
                             {0x1.612460432235p-33},
                             {-0x1.ae7eb334e1b1p-41},
                             {0x1.94fd1f36e0e7dp-49},
                             {-0x1.265c48bfd8bacp-57}}};

/// tan(x) = x + x^3 P(x^2)
/// Errors: 0.38, 0.11, 0.00056
inline constexpr Table kTan{{{0x1.5554c4p-2},
                             {0x1.11334p-3},
                             {0x1.b4d2b4p-5},
                             {0x1.9574e8p-6},
                             {0x1.55ea3p-9},
                             {0x1.3d8016p-7}},
                            {{0x1.55555555554f1p-2},
                             {0x1.11111111183a9p-3},
                             {0x1.ba1ba1b462c1ep-5},
                             {0x1.664f49a9e98f2p-6},
                             {0x1.226e123326dcp-7},
                             {0x1.d6d938ff0407dp-9},
                             {0x1.7d5b1edecd74bp-10},
                             {0x1.37fc82761ce7cp-11},
                             {0x1.d25a2cc60d903p-13},
                             {0x1.1e56ac36470bdp-13},
                             {-0x1.baf1734e5f57cp-16},
                             {0x1.773f34cf880eap-14},
                             {-0x1.7882b8d5f0c06p-15},
                             {0x1.5e0dfdfae45c5p-16}},
                            {{0x1.5555555555555p-2, -0x1.4ee68fa78b00cp-56},
                             {0x1.111111111120ap-3, -0x1.b64435d3e7f3cp-58},
                             {0x1.ba1ba1ba0b95cp-5},
                             {0x1.664f4886f47bdp-6},
                             {0x1.226e34b68d6efp-7},
                             {0x1.d6d3f3140818p-9},
                             {0x1.7da0fd3076973p-10},
                             {0x1.35770821c0719p-11},
                             {0x1.f339558e75577p-13},
                             {0x1.a6377bcc6570bp-14},
                             {0x1.f168ac659411bp-16},
                             {0x1.1df608a60132fp-15},
                             {-0x1.3144e3387a135p-16},
                             {0x1.ae3966b4b2673p-16},
                             {-0x1.a48ffe98ce3acp-17},
                             {0x1.2fb53b157b574p-18}}};

/// asin(x) = x + x^3 P(x^2)
/// Errors: 0.082, 0.13, 0.00056
inline constexpr Table kAsin{
    {{0x1.5555c8p-3}, {0x1.330206p-4}, {0x1.747b72p-5}, {0x1.8c415ap-6}, {0x1.5959aap-5}},
    {{0x1.555555555539p-3},
     {0x1.333333336e80fp-4},
     {0x1.6db6db427a4f8p-5},
     {0x1.f1c72c38fb342p-6},
     {0x1.6e89f440197a8p-6},
     {0x1.1c6be1a68770cp-6},
     {0x1.c6fdc1aaa597cp-7},
     {0x1.8ec2fca60060dp-7},
     {0x1.abcf5cd7f156ep-8},
     {0x1.3ff4a9908c2fbp-6},
     {-0x1.09d3283359a11p-6},
     {0x1.056d6c811e11dp-5}},
    {{0x1.5555555555553p-3, -0x1.716febabbae54p-58},
     {0x1.3333333333a3bp-4},
     {0x1.6db6db6d48bc2p-5},
     {0x1.f1c71ca8334aap-6},
     {0x1.6e8b9af32d578p-6},
     {0x1.1c4f8550f44aep-6},
     {0x1.c980e6401f4ep-7},
     {0x1.7ba3f7d2516ecp-7},
     {0x1.36c4ca71d1d1bp-7},
     {0x1.480005da860bcp-7},
     {0x1.65c9abffbd28ep-11},
     {0x1.96bd63607e291p-6},
     {-0x1.ac68376d5fb93p-6},
     {0x1.1399ec50340cfp-5}}};

/// atan(x) = x + x^3 P(x^2)
/// Errors: 0.28, 0.036, 9.8e-05
inline constexpr Table kAtan{{{-0x1.5554dcp-2},
                              {0x1.9978eep-3},
                              {-0x1.230abp-3},
                              {0x1.b4dfdcp-4},
                              {-0x1.3553f4p-4},
                              {0x1.61f756p-5},
                              {-0x1.0c23fep-6},
                              {0x1.7ec1c4p-9}},
                             {{-0x1.5555555555516p-2},
                              {0x1.9999999991142p-3},
                              {-0x1.249249215de3bp-3},
                              {0x1.c71c7090e8ec7p-4},
                              {-0x1.745cf4cb39789p-4},
                              {0x1.3b113dc14f3cdp-4},
                              {-0x1.10f31f1dac3ebp-4},
                              {0x1.dfe977c6dc21ep-5},
                              {-0x1.a39864e5a4c39p-5},
                              {0x1.56f5c027c5b34p-5},
                              {-0x1.c17fb6ad560d1p-6},
                              {0x1.4b83dcb5d9702p-7}},
                             {{-0x1.5555555555555p-2, -0x1.ba0b2b2f0906p-58},
                              {0x1.99999999998f4p-3},
                              {-0x1.249249248d144p-3},
                              {0x1.c71c71c475aa5p-4},
                              {-0x1.745d16df22748p-4},
                              {0x1.3b13a7260a06dp-4},
                              {-0x1.11106384c1fdap-4},
                              {0x1.e1d15c0f8831ap-5},
                              {-0x1.ae9713120e802p-5},
                              {0x1.8275476ab2c6dp-5},
                              {-0x1.5336fd1123548p-5},
                              {0x1.0ea7d233066a4p-5},
                              {-0x1.4ef08d6c3a0fbp-6},
                              {0x1.c672221595d3cp-8}}};

/// -log(erfc(x)) = x + x P(x)
/// Errors: 0.83, 0.82, 0.0099
inline constexpr Table kErf{
    {{0x1.06ebaep-3},
     {0x1.45f298p-1},
     {0x1.a520bcp-4},
     {-0x1.3c8a5ep-6},
     {0x1.a4e44ep-13},
     {0x1.49a2f6p-10},
     {-0x1.92676ep-12},
     {0x1.597744p-15}},
    {{0x1.06eba8214db66p-3},   {0x1.45f306dc9c993p-1},   {0x1.a4f4e2a193dfcp-4},
     {-0x1.3966858877e21p-6},  {-0x1.b6b6d412a4985p-13}, {0x1.bca6c15e17903p-10},
     {-0x1.356817a5416e1p-11}, {0x1.b36c18903e43cp-16},  {0x1.0daca1c388597p-14},
     {-0x1.ec247d585dba8p-16}, {0x1.794e72672595fp-19},  {0x1.dc24e0d10e9fbp-19},
     {-0x1.441fc968ad0aep-19}, {0x1.c4ea6fed5b078p-21},  {-0x1.6a5a29c979366p-23},
     {0x1.a64ae050b55e8p-28},  {0x1.24163709244e6p-27},  {-0x1.c9d049814abe9p-29},
     {0x1.88a2e2df14a35p-31},  {-0x1.b79a90edc77f8p-34}, {0x1.4163fa4186c35p-37},
     {-0x1.18d4169e335ddp-41}, {0x1.bf0e44d2c516fp-47}},
    {{0x1.06eba8214db69p-3, -0x1.e5e1c0bd4d73ep-57},
     {0x1.45f306dc9c885p-1, -0x1.f4746f3dc5p-60},
     {0x1.a4f4e2a1b46eep-4, 0x1.153d7b190c20cp-59},
     {-0x1.39668594d91e2p-6},
     {-0x1.b6b684dcf960dp-13},
     {0x1.bca674419e4bfp-10},
     {-0x1.3564f99c7a2d2p-11},
     {0x1.b200aef8e5c7bp-16},
     {0x1.0e9f49e7bf5a5p-14},
     {-0x1.f3c9be9c3f15ep-16},
     {0x1.d878d3f3e0eedp-19},
     {0x1.68079cd8fa243p-19},
     {-0x1.a760ad803c124p-20},
     {0x1.a169843249cc5p-23},
     {0x1.fb5760813a31bp-23},
     {-0x1.a8a95d12a45f5p-23},
     {0x1.8870804ebf903p-24},
     {-0x1.0596b3d446e1bp-25},
     {0x1.0cb98b1bada82p-27},
     {-0x1.b15e583e0f4e7p-30},
     {0x1.119a1351fa8b7p-32},
     {-0x1.09d5011730084p-35},
     {0x1.804742eb00e97p-39},
     {-0x1.8554040754715p-43},
     {0x1.ed48711b8f7fap-48},
     {-0x1.25f5b2328115cp-53}}};

/// (1 + 2 x) exp(x^2) erfc(x) = 1 + t P(2 t - 1), t = x / (x + 2) or x / (x + 4)
/// Errors: 1.7, 0.97, 0.019
inline constexpr Table kErfc{
    {{0x1.1ba03ap-1},
     {-0x1.7a9dc2p-1},
     {0x1.a13316p-2},
     {-0x1.44da1p-4},
     {-0x1.dcb228p-6},
     {0x1.a9092ep-7},
     {0x1.189e44p-8},
     {-0x1.b0f89ep-10},
     {-0x1.a2855ap-11}},
    {{0x1.dd2c8b74febf6p-2},   {-0x1.7d8f1c452474bp-1},  {0x1.8d4ecb405c621p-1},
     {-0x1.47938f4c72d42p-1},  {0x1.c0398cb6f0aa7p-2},   {-0x1.00428c8ff8722p-2},
     {0x1.e1a9564366dbep-4},   {-0x1.625ed0916d31dp-5},  {0x1.63f26031bc5bbp-7},
     {-0x1.a2beecff55691p-11}, {-0x1.77d64c015832bp-11}, {0x1.4dce33c5e9b43p-12},
     {-0x1.1ed92a120a63ap-16}, {-0x1.0a00a7f70e1c2p-15}, {0x1.36bf05dce9471p-17},
     {0x1.243832f7d0607p-19},  {-0x1.a6cc65d304625p-20}, {-0x1.a71362237ea4fp-24},
     {0x1.e0ae0ee7341d4p-23},  {0x1.42b82b4c8b33dp-27},  {-0x1.9f8940f1d9e8ap-26},
     {-0x1.14a6e846d90e7p-28}},
    {{0x1.dd2c8b74febf6p-2, 0x1.513c75474906p-56},
     {-0x1.7d8f1c4524743p-1, 0x1.c6fe938d40416p-55},
     {0x1.8d4ecb405c602p-1, -0x1.ebb9a5d2a1fbep-55},
     {-0x1.47938f4c730fap-1, -0x1.a770d3f69b90cp-55},
     {0x1.c0398cb6f18ep-2, 0x1.09b4b01840a9ap-56},
     {-0x1.00428c8fe90f1p-2, -0x1.92fe9761b8c98p-56},
     {0x1.e1a95643165a5p-4},
     {-0x1.625ed098c179bp-5},
     {0x1.63f2604cb077p-7},
     {-0x1.a2bedd7a9b6e7p-11},
     {-0x1.77d6554dc9dcp-11},
     {0x1.4dcd938ca24abp-12},
     {-0x1.1ed60637a17fcp-16},
     {-0x1.09f03a3fd78a8p-15},
     {0x1.36bb6fa50ce1bp-17},
     {0x1.2211d689be29ap-19},
     {-0x1.a792cccab6c88p-20},
     {-0x1.4ea0da450db85p-24},
     {0x1.f2397a41700cfp-23},
     {-0x1.5c041d0fc9c33p-28},
     {-0x1.1c70fabc2bd91p-25},
     {-0x1.951d3c7ed8e9dp-32},
     {0x1.f891d9038013fp-29},
     {0x1.54415b1011a2ep-31}}};

/// (1 - x)^(-2/3) = 1 + x P(x)
/// Errors: 0.42, 0.2, 0.012
inline constexpr Table kCbrt{
    {{0x1.555556p-1}, {0x1.1c6eaap-1}, {0x1.f9a5b8p-2}, {0x1.d6410cp-2}, {0x1.b7a93p-2}},
    {{0x1.555555555553ep-1},
     {0x1.1c71c71c71c3cp-1},
     {0x1.f9add3c0e5945p-2},
     {0x1.cf8a021b9034ap-2},
     {0x1.b0a2f09d55dd6p-2},
     {0x1.9899e322ca9ccp-2},
     {0x1.85252c549e95fp-2},
     {0x1.74ee5d3f280bap-2},
     {0x1.66ef8b72d434bp-2},
     {0x1.5af2f9fefb84ep-2},
     {0x1.5cfe42005d596p-2},
     {0x1.53ef2c76fb434p-2}},
    {{0x1.5555555555555p-1, 0x1.f1e3fe632e3bcp-56},
     {0x1.1c71c71c71c36p-1},
     {0x1.f9add3c0ca4c9p-2},
     {0x1.cf8a021b94956p-2},
     {0x1.b0a2f0e675404p-2},
     {0x1.9899e31b5c978p-2},
     {0x1.8524d859afe4fp-2},
     {0x1.74ee628818172p-2},
     {0x1.671e6d04ef991p-2},
     {0x1.5af14d80c74b5p-2},
     {0x1.506e842643c51p-2},
     {0x1.54211e60f9f71p-2},
     {0x1.4b63f13290ab7p-2}}};

} // namespace pleat::formula

#endif // PLEAT_MATH_COEFFICIENTS_H
