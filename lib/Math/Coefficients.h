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

/// log10(2), likewise
inline constexpr Table kLog10Of2Pieces{{{0x1.344p-2}, {0x1.3509f8p-18}},
                                       {{0x1.34413509f8p-2}, {-0x1.80433b83b532ap-44}}};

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
     {0x1.ae14de93982cep-26}},
    {}};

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
     {0x1.e973179a994acp-32}},
    {}};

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
     {0x1.ae77f8c8fe473p-26}},
    {}};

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
     {0x1.1f046ea70820fp-29}},
    {}};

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

/// tanh(x) = x + x^3 P(x^2)
/// Errors: 0.93, 0.037, 0.00011
inline constexpr Table kTanh{{{-0x1.554fecp-2}, {0x1.0c80a8p-3}},
                             {{-0x1.55555555554bcp-2},
                              {0x1.11111110e0973p-3},
                              {-0x1.ba1ba116b72edp-5},
                              {0x1.664ec9cba50c6p-6},
                              {-0x1.223c701c1ff7p-7},
                              {0x1.c382f62e192e6p-9}},
                             {{-0x1.5555555555555p-2, 0x1.10762426ff086p-56},
                              {0x1.1111111110d16p-3},
                              {-0x1.ba1ba1b8fd699p-5},
                              {0x1.664f4751b0414p-6},
                              {-0x1.226d874e9033cp-7},
                              {0x1.d6667294e9a04p-9},
                              {-0x1.6bbed98086c31p-10}}};

/// 2 atanh(x) = 2 x + x^3 P(x^2)
/// Errors: 0.014, 0.011
inline constexpr Table kLog{{{0x1.55557ap-1}, {0x1.995ed6p-2}, {0x1.31e096p-2}},
                            {{0x1.5555555555592p-1},
                             {0x1.999999997ff2bp-2},
                             {0x1.24924941e0829p-2},
                             {0x1.c71c5214811cdp-3},
                             {0x1.74663d04574f6p-3},
                             {0x1.39a1e2daf37a5p-3},
                             {0x1.2f041b8e6ae61p-3}},
                            {}};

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

/// x cot(x) = 1 + x^2 P(x^2)
/// Errors: 0.11, 0.055, 0.00086
inline constexpr Table kCot{
    {{-0x1.55554p-2}, {-0x1.6c2a36p-6}, {-0x1.12a204p-9}, {-0x1.0536e6p-12}},
    {{-0x1.555555555556bp-2},
     {-0x1.6c16c16c116abp-6},
     {-0x1.1566abc3b5a89p-9},
     {-0x1.bbd776c2520f9p-13},
     {-0x1.66a9694c176b4p-16},
     {-0x1.2272cdfe42768p-19},
     {-0x1.d8c2320313da6p-23},
     {-0x1.6947906a3d3d3p-26},
     {-0x1.aa568f98083ddp-29}},
    {{-0x1.5555555555555p-2, 0x1.4fd14ec927718p-58},
     {-0x1.6c16c16c16e17p-6, 0x1.44ce9d9bdef48p-61},
     {-0x1.1566abbff6998p-9},
     {-0x1.bbd779497332bp-13},
     {-0x1.66a8ed7ae1a18p-16},
     {-0x1.2281239f5f22bp-19},
     {-0x1.d6b604da123cdp-23},
     {-0x1.7fdc9ef37b851p-26},
     {-0x1.209906bff1075p-29},
     {-0x1.64d6f2fa6a5a6p-32}}};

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
/// Errors: 9.8e-05
inline constexpr Table kAtanWide{{},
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
                                  {0x1.c672221595d3cp-8}},
                                 {}};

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

/// atan(x) = x + x^3 R(x^2)
/// Errors: 0.38, 0.16
inline constexpr Ratio kAtan{{{{-0x1.5554dcp-2},
                               {0x1.9978f2p-3},
                               {-0x1.230ac6p-3},
                               {0x1.b4e074p-4},
                               {-0x1.35551ep-4},
                               {0x1.61f9f4p-5},
                               {-0x1.0c272ap-6},
                               {0x1.7ec82ep-9}},
                              {{-0x1.5555555555534p-2},
                               {-0x1.7e476ae8cf3d1p-1},
                               {-0x1.2bbb73e4a7e3bp-1},
                               {-0x1.86e2933b29e8ap-3},
                               {-0x1.844c8b7bddd0bp-6},
                               {-0x1.8887b6d3e2af5p-11}},
                              {}},
                             {{},
                              {{0x1p+0},
                               {0x1.6b825cfb67ef6p+1},
                               {0x1.840c2dcb84294p+1},
                               {0x1.81fe33cb8d787p+0},
                               {0x1.66d35b44f4cbcp-2},
                               {0x1.0f10e6d1e7dffp-5},
                               {0x1.b3063ca14a0d5p-11}},
                              {}}};

/// tan(asin(erf(x))) = x + x P(x^2)
/// Errors: 0.73, 0.3, 0.091
inline constexpr Table kErf{
    {{0x1.06ebaep-3},
     {0x1.5e6ed8p-2},
     {0x1.49a59ap-4},
     {0x1.9c8c8cp-7},
     {0x1.7ebb2cp-10},
     {0x1.87dfa2p-14},
     {0x1.a524cep-16},
     {-0x1.aae318p-20},
     {0x1.d59c6ep-23}},
    {{0x1.06eba8214db68p-3},   {0x1.5e6f7854bf974p-2},   {0x1.4992367c9130dp-4},
     {0x1.9e2f763504b92p-7},   {0x1.6eaa892ad0071p-10},  {0x1.14a3cd922445p-13},
     {0x1.97eac9991d08ap-17},  {0x1.822f6a77c8945p-21},  {0x1.275e6c0c98481p-26},
     {0x1.bb6bc2a35fe58p-28},  {0x1.2b0c5a38b5957p-32},  {-0x1.d3dcba1e19736p-35},
     {-0x1.a22e42ae0e59cp-36}, {0x1.d654f993e4bfdp-37},  {-0x1.dad2a5b049071p-39},
     {0x1.45fc0d555dc0ep-41},  {-0x1.5139aa3884682p-44}, {0x1.11e2aeca7c0f4p-47},
     {-0x1.63834a008bd44p-51}, {0x1.72f25c3f32389p-55},  {-0x1.369384655446bp-59},
     {0x1.9ded535887fccp-64},  {-0x1.b09ad2a519ffdp-69}, {0x1.5a44447f4d02bp-74},
     {-0x1.9912ebd46532dp-80}, {0x1.4f6823ea2eff4p-86},  {-0x1.543b8e8ade0c1p-93},
     {0x1.41005f1d55696p-101}},
    {{0x1.06eba8214db68p-3, 0x1.2fdc3413f8f1fp-58},
     {0x1.5e6f7854bf93fp-2, 0x1.c113b401a3b5ep-56},
     {0x1.4992367c92bc4p-4, -0x1.8b75e730b8b1dp-58},
     {0x1.9e2f763475bfap-7, 0x1.09e78903445fdp-66},
     {0x1.6eaa894578fb1p-10},
     {0x1.14a3ca98de981p-13},
     {0x1.97eb38c10a7a4p-17},
     {0x1.8224225c2a664p-21},
     {0x1.2907bf7fd3859p-26},
     {0x1.b58ea20f24fcp-28},
     {0x1.6a91a7e1b52e3p-32},
     {-0x1.7073d546553bdp-34},
     {-0x1.801f30008cd5ap-37},
     {0x1.3db33b628a67fp-37},
     {-0x1.33cb10f0c4e63p-39},
     {0x1.6181ed9eda804p-42},
     {-0x1.d97225938d108p-46},
     {0x1.2f1613d9324cfp-52},
     {0x1.57ad63c2d21a1p-52},
     {-0x1.f18fe856999d7p-55},
     {0x1.b289a978a43a5p-58},
     {-0x1.15918871e640ap-61},
     {0x1.11a3abee7a2dbp-65},
     {-0x1.a7a9ca50e0b59p-70},
     {0x1.01e2984161ee1p-74},
     {-0x1.e90e67fc96bbp-80},
     {0x1.61ee981f41b2ap-85},
     {-0x1.7999de578c86bp-91},
     {0x1.17b48c6e9c75dp-97},
     {-0x1.00be7653f9ec7p-104},
     {0x1.b7829e223419fp-113}}};

/// (1 + 2 x) exp(x^2) erfc(x) = 1 + x R(x)
/// Errors: 0.082, 0.29
inline constexpr Ratio kErfc{
    {{{0x1.be451ep-1}, {0x1.ac136ep-1}, {0x1.90792ap-2}, {0x1.818beep-4}, {0x1.17ed74p-7}},
     {{0x1.be4515f7ac8fp-1},
      {0x1.a798bf4d0bcecp+0},
      {0x1.9254f111985bep+0},
      {0x1.e8eff9bc231bfp-1},
      {0x1.9db38c572129ap-2},
      {0x1.f5fb571156f41p-4},
      {0x1.b31c5c7e3806dp-6},
      {0x1.03452fe14d146p-8},
      {0x1.80a6d77d63123p-12},
      {0x1.0bdae98c70b17p-16}},
     {}},
    {{{0x1p+0}, {0x1.335752p+1}, {0x1.3d54f4p+1}, {0x1.65ec8p+0}, {0x1.c387d6p-2}, {0x1.108ab8p-4}},
     {{0x1p+0},
      {0x1.ab8d5cb97a059p+1},
      {0x1.4c04157fc2e7fp+2},
      {0x1.3c92736fcb9c2p+2},
      {0x1.9bbaafca5a6e6p+1},
      {0x1.7f129b24bd107p+0},
      {0x1.03715041d244dp-1},
      {0x1.fc4a6dd0aa04cp-4},
      {0x1.5b74a4e35a73p-6},
      {0x1.2ee4536d82586p-9},
      {0x1.04ce01219263dp-13}},
     {}}};

/// (1 + 2 x) exp(x^2) erfc(x) = 1 + t P(2 t - 1) with t = x / (x + 4)
/// Errors: 0.0032
inline constexpr Table kErfcWide{{},
                                 {{0x1.dd2c8b74febf6p-2, 0x1.520acf692b0dap-56},
                                  {-0x1.7d8f1c4524742p-1, -0x1.f4aa58527493bp-55},
                                  {0x1.8d4ecb405c601p-1, 0x1.9940c677a4e38p-56},
                                  {-0x1.47938f4c73102p-1, -0x1.502cad52a39f5p-56},
                                  {0x1.c0398cb6f1918p-2, 0x1.2b788037811dap-56},
                                  {-0x1.00428c8fe8eebp-2, -0x1.134d2e98f29a7p-58},
                                  {0x1.e1a9564314c11p-4},
                                  {-0x1.625ed098d0e54p-5},
                                  {0x1.63f2604d613p-7},
                                  {-0x1.a2bedd5a02b78p-11},
                                  {-0x1.77d655a2afe23p-11},
                                  {0x1.4dcd9237e74b7p-12},
                                  {-0x1.1ed5d4d3d5fdp-16},
                                  {-0x1.09f015a45b25ap-15},
                                  {0x1.36ba4d90167b2p-17},
                                  {0x1.220c800f8cc77p-19},
                                  {-0x1.a781dd74dbfa2p-20},
                                  {-0x1.4d920ddc3a31fp-24},
                                  {0x1.f19cfad4f0832p-23},
                                  {-0x1.6d99e74674502p-28},
                                  {-0x1.1ad87101501a8p-25},
                                  {-0x1.cfafead14b8c9p-33},
                                  {0x1.f15b0537d6de6p-29},
                                  {0x1.3c4e069b265c8p-31}},
                                 {}};

} // namespace pleat::formula

#endif // PLEAT_MATH_COEFFICIENTS_H
