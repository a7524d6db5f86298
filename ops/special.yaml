# Special functions. These entries may call those of arithmetic.yaml and activations.yaml.
# Stored programs use these definitions, so none may change its meaning.
# scripts/fit_special_functions.py writes the coefficients of each `name = poly(t, ...)`.

version: 1
ops:
  # Powers and logarithms

  - name: log_add_exp
    doc: The logarithm of the sum of the exponentials.
    def: O[...] = select(X[...] == Y[...], X[...] + 0.6931471805599453, max(X[...], Y[...]) + log1p(exp(-abs(X[...] - Y[...]))))
  - name: xlogy
    doc: X times the logarithm of Y, or 0 if X is 0 and Y is not NaN.
    def: O[...] = select(and(X[...] == 0, Y[...] == Y[...]), 0, X[...] * log(Y[...]))
  - name: xlog1py
    doc: X times the logarithm of one more than Y, or 0 if X is 0 and Y is not NaN.
    def: O[...] = select(and(X[...] == 0, Y[...] == Y[...]), 0, X[...] * log1p(Y[...]))
  - name: entr
    doc: The entropy -X log(X), which is minus infinity for a negative X.
    def: x = X[...]; O[...] = select(x == 0, 0, select(x < 0, f32(-1.0 / 0.0), -x * log(x)))
  - name: logit
    doc: The inverse of the logistic function.
    def: x = X[...]; O[...] = select(x < 0.25, log(x / (1 - x)), log1p((2 * x - 1) / (1 - x)))
  - name: hypot
    doc: The length of the vector (X, Y).
    def: O[...] = abs(complex(X[...], Y[...]))
  - name: ldexp
    doc: X times 2 to the power E, even where that power overflows.
    def: >-
      x = f64(X[...]); e = clamp(f64(E[...]), -3000, 3000); third = trunc(e / 3);
      O[...] = x * exp2(third) * exp2(third) * exp2(e - 2 * third)
  - name: sinc
    doc: sin(pi X) / (pi X).
    def: >-
      x = X[...]; turn = x - 2 * roundeven(x / 2); r = select(abs(turn) > 0.5, copysign(1, turn) - turn, turn);
      O[...] = select(abs(x) < 1e-9, 1, sin(3.141592653589793 * r) / 3.141592653589793 / x)

  # The gamma function and its kin

  - name: lgamma
    doc: The logarithm of the magnitude of the gamma function.
    def: >-
      x = X[...]; a = abs(x); r = abs(a - roundeven(a));
      near = poly(select(a < 1, a - 1, a - 2), 0.4227843350984672, -0.10031730167434967, 0.03296500062114104,
      -0.01238419219380841, 0.004998641165515581, -0.00210813082066811, 0.000915376904493341, -0.000405707584389388,
      0.00018255283876757, -8.3093659189593e-5, 3.8167557708651e-5, -1.766876525015e-5, 8.227862144446e-6,
      -3.825085187174e-6, 1.79201788755e-6, -8.99422596913e-7, 4.34638946125e-7, -1.2684653153e-7, 5.1025783266e-8,
      -1.0242311029e-7, 5.5169814403e-8, 2.264932102e-8, -1.323283616e-8, -1.14850197e-8, 5.92291971e-9);
      far = poly(1 / a, 0.4189385332046728, 0.08333333333330956, 2.6402e-12, -0.0027777778722972, 7.63382e-10,
      0.000793681793142, -9.76457807e-7, -0.00058194299357, -0.0001064321013, 0.0013764154314, -0.001649459213,
      0.000715160488);
      g = select(a < 1, a * (a - 1) * near - log(a), select(a < 3, (a - 1) * (a - 2) * near, (a - 0.5) * (log(a) - 1) + far));
      O[...] = select(x < 0, select(r > 0, -log(r * sinc(r)) - log(a) - g, f32(1.0 / 0.0)), g)
  - name: digamma
    doc: The derivative of lgamma.
    def: >-
      x = X[...]; a = select(x < 0, 1 - x, x); r = x - roundeven(x); z = select(a < 1, a + 1, a);
      near = poly(z - 2, 0.7853075386041052, -0.2607389546830085, 0.10899991701765607, -0.04955103291681629,
      0.02344730959578737, -0.01133843258374, 0.00555225422094083, -0.0027395723820611, 0.00135814152801144,
      -0.000675318005483034, 0.00033643767485954, -0.00016778857724708, 8.3752209057835e-5, -4.194653755502e-5,
      2.098825644877e-5, -1.01852429916e-5, 5.03218300774e-6, -3.0790369681e-6, 1.62011487302e-6, -8.5061533659e-8,
      -3.230923558e-8, -6.19022149165e-7, 3.5420682548e-7, 1.8442455882e-7, -1.0775958167e-7, -6.6629226703e-8,
      3.570642746e-8);
      far = poly(1 / a, -0.4999999999999998, -0.08333333333357366, 4.19578e-11, 0.0083333304413367, 1.04149183e-7,
      -0.00397050033481, 3.131550003e-5, 0.00387216057578, 0.0019040867172, -0.015990618921, 0.024260287276,
      -0.017425114251, 0.005120808802);
      g = select(a < 3, (z - 1.4616321325302124 - 1.2438149941262659e-8) * near - select(a < 1, 1 / a, 0), log(a) + far / a);
      O[...] = select(x < 0, select(r == 0, f32(0.0 / 0.0), g - 3.141592653589793 / tan(3.141592653589793 * r)), g)
  - name: zeta_of_positive
    doc: zeta for X > 1 and Q > 0, by Euler and Maclaurin's formula after eight terms.
    def: >-
      s = X[...]; q = Q[...]; u = 1 / (q + 8); v = u * u; last = pow(q + 8, 1 - s);
      h5 = 691 / 1307674368000.0 - (s + 11) * (s + 12) * v / 74724249600.0;
      h3 = 1 / 1209600.0 - (s + 7) * (s + 8) * v * (1 / 47900160.0 - (s + 9) * (s + 10) * v * h5);
      h1 = 1 / 720.0 - (s + 3) * (s + 4) * v * (1 / 30240.0 - (s + 5) * (s + 6) * v * h3);
      tail = select(last == 0, 0, last * (1 / (s - 1) + u / 2 + s * v * (1 / 12.0 - (s + 1) * (s + 2) * v * h1)));
      O[...] = tail + pow(q + 7, -s) + pow(q + 6, -s) + pow(q + 5, -s) + pow(q + 4, -s)
      + pow(q + 3, -s) + pow(q + 2, -s) + pow(q + 1, -s) + pow(q, -s)
  - name: zeta
    doc: Hurwitz's zeta function, the sum of (Q + k) to the power -X over k from 0.
    def: >-
      s = X[...]; q = Q[...]; own = zeta_of_positive(s, select(q < 0, q - floor(q), q));
      rest = zeta_of_positive(s, ceil(q) - q) - zeta_of_positive(s, 1 - q);
      below = select(s == floor(s), own + select(s / 2 == floor(s / 2), rest, -rest), f32(0.0 / 0.0));
      is_pole = or(s == 1, and(q <= 0, q == floor(q)));
      O[...] = select(s >= 1, select(is_pole, f32(1.0 / 0.0), select(q < 0, below, own)), f32(0.0 / 0.0))

  # The normal distribution

  - name: erfcx
    doc: exp(X * X) erfc(X).
    def: >-
      x = X[...]; a = abs(x); b = min(a, 30); square = b * b;
      ratio = poly(1 - 8 / (a + 4), 0.6164975593127766, -0.0698105584202786, 0.007689826051214431, 0.03404852712710987,
      -0.05051953301430043, 0.04686641750538871, -0.03316518296681849, 0.01858375769317973, -0.008098866537425833,
      0.00251598550114944, -0.00037888896894015, -9.9630476575206e-5, 7.531770251496e-5, -1.21938954288e-5,
      -5.624047262305e-6, 2.84476886615e-6, 1.6280235839e-7, -4.0100968833e-7, 2.529762241e-8, 4.647646139e-8,
      -3.85786184e-9, -3.49630634e-9);
      y = ratio / (a + 0.5);
      O[...] = select(x < 0, exp(square) * (2 + 2 * fma(b, b, -square)) - y, y)
  - name: ndtr
    doc: The probability that a normal variable is less than X.
    def: O[...] = 0.5 * erfc(X[...] * -0.7071067811865476)
  - name: log_ndtr
    doc: The logarithm of ndtr.
    def: >-
      x = X[...];
      O[...] = select(x < -1, log(erfcx(x * -0.7071067811865476) / 2) - x / 2 * x, log1p(-ndtr(-x)))
  - name: erfinv_slope
    doc: erfinv(x) / x, from X = 1 - x * x, which is 0 or at least 1e-17.
    def: >-
      w = -log(X[...]); root = sqrt(w);
      near = poly(w / 3 - 1, 1.6235420064648298, 0.7248912124984771, -0.05164321698901674, -0.0225769079767485,
      0.01579996727603308, -0.00309009069608799, -0.00127429350542643, 0.000984118064019086, -0.00015542191758115,
      -0.00010761007422769, 6.559233829376e-5, -5.56861085155e-6, -9.211601371737e-6, 4.30738678962e-6, 3.42907074e-8,
      -7.669656971e-7, 2.672568643e-7, 4.375452567e-8, -5.87894387e-8, 9.09494348e-9, 5.35500335e-9, -1.74900346e-9);
      far = poly(8 * rsqrt(root) - 4.15, 0.9561935388200794, -0.02522416936834708, -0.00114953986912739,
      0.0016526535108293, 0.00050761421377858, 0.00045023430474443, 0.00043705058796649, 0.00014954564804097,
      -0.0001538448337961, -0.00017883679784323, 9.63285720623e-6, 0.0001025593055215, 1.761516576825e-5,
      -5.085260641992e-5, -1.2166439265e-5, 2.480574587821e-5, 4.68366065683e-6, -1.18380037695e-5, -9.2924647064e-7,
      5.09089777355e-6, -9.732157658e-8, -1.7515788052e-6, 1.132795575e-7, 4.0995967423e-7, -2.218716891e-8,
      -4.744238556e-8);
      O[...] = select(w < 6, near, select(X[...] == 0, w, root * far))
  - name: erfinv
    doc: The inverse of erf.
    def: x = X[...]; O[...] = x * erfinv_slope((1 - x) * (1 + x))
  - name: ndtri
    doc: The inverse of ndtr.
    def: >-
      p = X[...]; rest = 4 * p * (1 - p); root = sqrt(-log(rest));
      tail = poly(10 * rsqrt(root) - 2.95, 0.9911922233547235, -0.009389435440663223, -0.00304721699451886,
      -0.00010577708258928, 8.850413421358e-5, 5.92539005689e-6, -6.6640422029e-7, -3.844813745e-8, -1.293731188e-8,
      1.27199073e-9, 8.0293798e-11, 3.42158e-11, -7.215127e-12);
      O[...] = 1.4142135623730951 * (2 * p - 1) * select(and(rest > 0, rest < 1e-17), root * tail, erfinv_slope(rest))

  # Modified Bessel functions

  - name: i0e
    doc: i0(X) exp(-abs(X)).
    def: >-
      a = abs(X[...]);
      near = poly(a * a / 144, 1.0000000000000004, 35.99999999999969, 324.0000000000376, 1295.9999999982178,
      2916.0000000446653, 4199.0399993175915, 4199.0400069197, 3085.0089303983273, 1735.3178054249556,
      771.2512635814944, 277.6536781713163, 82.60042733231764, 20.662756222108474, 4.384653838259888,
      0.8224809312498177, 0.1186054837341901, 0.02379874397001972, 0.00030098684805408, 0.00064190151504327);
      far = poly(12 / a, 0.3989422804014329, 0.004155648754090446, 0.00019479604112535, 1.690923481362e-5,
      2.15954949288e-6, 3.5004217533e-7, 1.4532694471e-7, -2.059530383e-7, 5.08629719189e-7, -7.67075228001e-7,
      7.90957258986e-7, -5.20192862548e-7, 1.9758528587e-7, -3.235134565e-8);
      O[...] = select(a < 12, near * exp(-a), far / sqrt(a))
  - name: i1e
    doc: i1(X) exp(-abs(X)).
    def: >-
      x = X[...]; a = abs(x);
      near = poly(a * a / 144, 0.49999999999999956, 9.000000000000297, 53.999999999968125, 162.0000000013557,
      291.5999999696066, 349.92000041434414, 299.93142483494915, 192.81308474530132, 96.40642350545912,
      38.562973456290976, 12.619576017624873, 3.443706504381603, 0.7917544548924869, 0.15987411336549723,
      0.02473169211139273, 0.005283563872879627, 7.1295989306436e-5, 0.00016056705581154);
      far = poly(12 / a, 0.3989422804014324, -0.01246694626244887, -0.00032466006499169, -2.367297873104e-5,
      -2.77613002989e-6, -4.30257506733e-7, -1.6259919344e-7, 2.1381346944e-7, -5.33086149039e-7, 8.02305586258e-7,
      -8.26547462626e-7, 5.42849677445e-7, -2.0587259157e-7, 3.363025304e-8);
      O[...] = select(a < 12, x * near * exp(-a), copysign(far / sqrt(a), x))
  - name: i0
    doc: The modified Bessel function of the first kind and order 0.
    def: a = min(abs(X[...]), 1000); half = exp(a / 2); O[...] = half * i0e(a) * half
  - name: i1
    doc: The modified Bessel function of the first kind and order 1.
    def: x = clamp(X[...], -1000, 1000); half = exp(abs(x) / 2); O[...] = half * i1e(x) * half
  - name: k0e
    doc: k0(X) exp(X).
    def: >-
      x = f64(X[...]);
      near = poly(x * x / 4, 0.11593151565841245, 1.1159315156584124, 0.40398287891460005, 0.054146245805365166,
      0.003818168140358071, 0.000166615615455254, 4.949711434583e-6, 1.0664150436e-7, 1.740577717e-9, 2.3548761e-11);
      far = poly(4 / x - 1, 1.21859533851339, -0.03107146182488637, 0.00303289181037295, -0.00047976905699133,
      9.95605442867e-5, -2.473519984602e-5, 7.0022843435e-6, -2.19122267676e-6, 7.4254039007e-7, -2.686749468e-7,
      1.037905728e-7, -4.204195975e-8, 1.533388301e-8, -6.00423941e-9, 5.82441688e-9, -3.28202027e-9, -1.1073116e-9,
      8.4201576e-10, 8.310065e-10, -4.8459766e-10);
      O[...] = select(x < 2, (near - log(x) * i0(x)) * exp(x), far / sqrt(x))
  - name: k1e
    doc: k1(X) exp(X).
    def: >-
      x = f64(X[...]);
      near = poly(x * x / 4, 1.0, -1.2318630313168266, -1.3659315156583525, -0.2970996970549483, -0.02880923400878387,
      -0.0015967117192956, -5.74675083041e-5, -1.45363069329e-6, -2.722463586e-8, -4.1832341e-10);
      far = poly(4 / x - 1, 1.3631518903713424, 0.1033497377538618, -0.00556672988018196, 0.0007357241551549,
      -0.00013959021611581, 3.284386038812e-5, -8.96124996614e-6, 2.73009066439e-6, -9.0644489111e-7, 3.2272700413e-7,
      -1.229528363e-7, 4.923341653e-8, -1.792857143e-8, 7.00041762e-9, -6.55834431e-9, 3.66360323e-9, 1.1989816e-9,
      -9.1513264e-10, -9.2010409e-10, 5.344338e-10);
      O[...] = select(x < 2, (near / abs(x) + select(x == 0, 0, log(x) * i1e(x) * exp(x))) * exp(x), far / sqrt(x))
  - name: k0
    doc: The modified Bessel function of the second kind and order 0.
    def: x = f64(X[...]); O[...] = k0e(x) * exp(-x)
  - name: k1
    doc: The modified Bessel function of the second kind and order 1.
    def: x = f64(X[...]); O[...] = k1e(x) * exp(-x)

  # Functions that oscillate. They work in f64, so that an f32 result is accurate near a zero.

  - name: hankel_0
    doc: Hankel's form of the Bessel functions of order 0 at X >= 8, from two waves C and S.
    def: >-
      x = X[...]; t = 64 / (x * x);
      p = poly(t, 0.5641895835477558, -0.000619837188863105, 1.544800614097e-5, -1.2321006734e-6, 2.0394787085e-7,
      -5.6490101088e-8, 2.133213633e-8, -8.351818448e-9, 2.48670895e-9, -3.7485232e-10);
      q = poly(t, -0.07052369794346952, 0.000645663738489925, -3.1282218606013e-5, 3.718428118743e-6, -8.19770563442e-7,
      2.88898106135e-7, -1.45892810177e-7, 9.25597757446e-8, -6.1981183382e-8, 3.6685884321e-8, -1.6423996518e-8,
      4.70519079e-9, -6.31769837e-10);
      O[...] = select(is_inf(x), 0, (p * C[...] - q / x * S[...]) / sqrt(x))
  - name: hankel_1
    doc: Hankel's form of the Bessel functions of order 1 at X >= 8, from two waves C and S.
    def: >-
      x = X[...]; t = 64 / (x * x);
      p = poly(t, 0.5641895835477567, 0.00103306198149418, -1.986172288116e-5, 1.4561239661e-6, -2.3116130168e-7,
      6.2486487062e-8, -2.326229295e-8, 9.038040103e-9, -2.68049008e-9, 4.0322235e-10);
      q = poly(t, 0.2115710938304085, -0.000903929233865051, 3.8233821706279e-5, -4.290474380969e-6, 9.16023640487e-7,
      -3.15323098354e-7, 1.5362389536e-7, -8.9568087077e-8, 5.0867014731e-8, -2.3096093602e-8, 6.886269881e-9,
      -9.72029293e-10);
      O[...] = select(is_inf(x), 0, (p * C[...] - q / x * S[...]) / sqrt(x))
  - name: bessel_j0
    doc: The Bessel function of the first kind and order 0.
    def: >-
      a = abs(f64(X[...]));
      near = poly(a * a / 32 - 1, -0.02981782297313082, 0.05888973695112637, -0.07915440204760084, 0.05390162680792268,
      -0.021452268647181808, 0.005593892214464652, -0.001031740696722868, 0.0001419682401103334, -1.51532717213734e-5,
      1.292461700327e-6, -9.01742140037e-8, 5.2444788603e-9, -2.582648266e-10, 1.0958917e-11, -4.013147e-13);
      O[...] = select(a < 8, 1 + a * a * near, hankel_0(a, sin(a) + cos(a), sin(a) - cos(a)))
  - name: bessel_j1
    doc: The Bessel function of the first kind and order 1.
    def: >-
      x = f64(X[...]); a = abs(x);
      near = poly(a * a / 32 - 1, -0.05814382795599107, 0.08105866038589758, 0.15151665143806636, -0.2595948652859166,
      0.15858376432721838, -0.05474581821299505, 0.012456814392263375, -0.002029039493866671, 0.000249494581359726,
      -2.4045750380402e-5, 1.868452603721e-6, -1.19668566107e-7, 6.4311901773e-9, -2.958030946e-10, 1.1658972e-11);
      O[...] = select(a < 8, x * near, copysign(1, x) * hankel_1(a, sin(a) - cos(a), -sin(a) - cos(a)))
  - name: bessel_y0
    doc: The Bessel function of the second kind and order 0.
    def: >-
      x = f64(X[...]);
      near = poly(x * x / 32 - 1, -0.382250654459425, -0.8284358903604587, 1.6470964788745468, 0.14412632369302475,
      -1.0775477338215995, 0.6721770783431679, -0.21895747096171628, 0.046367047681375125, -0.00702574105727097,
      0.000806158605961636, -7.27954188245412e-5, 5.3213188103997e-6, -3.218507844594e-7, 1.63908750141e-8,
      -7.130461465e-10, 2.69269381e-11, -8.840112e-13);
      O[...] = select(x < 8, near + 0.6366197723675814 * log(x) * bessel_j0(x), hankel_0(x, sin(x) - cos(x), -sin(x) - cos(x)))
  - name: bessel_y1
    doc: The Bessel function of the second kind and order 1.
    def: >-
      x = f64(X[...]); singular = select(x == 0, 0, 0.6366197723675814 * log(x) * bessel_j1(x));
      near = poly(x * x / 32 - 1, 0.07075985882118005, -0.24337743079193114, 0.02336757172099348, 0.23507209206669755,
      -0.19639839859930203, 0.07854786922242532, -0.01962875683311711, 0.00342249073991885, -0.000443817343442015,
      4.4674330126464e-5, -3.60100002259e-6, 2.38049304205e-7, -1.3153147367e-8, 6.169688029e-10, -2.4995315e-11,
      8.760001e-13);
      O[...] = select(x < 8, x * near + singular - 0.6366197723675814 / abs(x), hankel_1(x, -sin(x) - cos(x), cos(x) - sin(x)))
  - name: spherical_bessel_j0
    doc: sin(X) / X.
    def: x = X[...]; O[...] = select(x == 0, 1, select(is_inf(x), 0, sin(x) / x))
  - name: airy_ai
    doc: Airy's function Ai.
    def: >-
      x = f64(X[...]); a = abs(x); z = a * sqrt(a) / 1.5; cube = x * x * x / 64 + 1; t = 49 / (z * z);
      even = poly(cube, 0.07809563998808008, -0.571992239257076, -0.46833746637664303, 0.4177292466880327,
      0.5560194778670601, 0.25922166272450925, 0.06981963921732398, 0.012631278270332365, 0.001660079292567242,
      0.00016660796299951, 1.3226809809872e-5, 8.529445326674e-7, 4.5616518967e-8, 2.0573234307e-9, 7.96912371e-11,
      2.7548409e-12);
      odd = poly(cube, 0.03709029323434243, 0.13290822972003868, -0.04327111168652813, -0.19117617394288997,
      -0.13367133802701486, -0.047874742221626215, -0.010870268516745092, -0.0017292283870211328,
      -0.0002047744632771329, -1.88179973663678e-5, -1.3837538647663e-6, -8.33706838059e-8, -4.1935890626e-9,
      -1.797535589e-10, -6.82784675e-12);
      decay = poly(4 / z - 1, 0.2777278814596692, -0.00393021342238753, 0.000364408677231487, -5.6586405317383e-5,
      1.163038736176e-5, -2.87243992303e-6, 8.09877087046e-7, -2.5265414063e-7, 8.5435639042e-8, -3.1004500119e-8,
      1.190236016e-8, -4.442714258e-9, 1.75593069e-9, -1.26022275e-9, 6.64164702e-10, 1.4986783e-10, -1.2572683e-10,
      -1.6623765e-10, 9.4585095e-11);
      p = poly(t, 0.3989422804014325, -0.0003023289437097, 9.578798301909e-6, -9.88739580356e-7, 2.1281457985e-7,
      -7.6991466386e-8, 3.864807936e-8, -2.118135804e-8, 9.896568739e-9, -3.12008629e-9, 4.69549972e-10);
      q = poly(t, 0.027704325027877254, -0.0003093272989307562, 1.9290639093609e-5, -2.9761176276542e-6,
      8.539266619039e-7, -3.919421939821e-7, 2.57293040461e-7, -2.11524469501e-7, 1.84436544256e-7, -1.45609827169e-7,
      9.18029306767e-8, -4.14098739347e-8, 1.1625867953e-8, -1.510101848e-9);
      wave = select(is_inf(z), 0, p * (sin(z) + cos(z)) + q / z * (sin(z) - cos(z)));
      O[...] = select(and(x > -5, x < 2.1), even + x * odd, select(x > 0, decay * exp(-z), wave) / sqrt(sqrt(a)))

  # Functions of a complex number that the language has only for a real one. The inverses are Kahan's.

  - name: times_i
    doc: A complex number, turned left by a right angle.
    def: O[...] = complex(-im(X[...]), re(X[...]))
  - name: complex_sinh
    doc: The hyperbolic sine of a complex number.
    def: O[...] = -times_i(sin(times_i(X[...])))
  - name: complex_cosh
    doc: The hyperbolic cosine of a complex number.
    def: O[...] = cos(times_i(X[...]))
  - name: complex_asin
    doc: The inverse sine of a complex number.
    def: >-
      x = re(X[...]); y = im(X[...]); a = sqrt(complex(1 - x, -y)); b = sqrt(complex(1 + x, y));
      O[...] = complex(atan2(x, re(a * b)), asinh(im(conj(a) * b)))
  - name: complex_acos
    doc: The inverse cosine of a complex number.
    def: >-
      x = re(X[...]); y = im(X[...]); a = sqrt(complex(1 - x, -y)); b = sqrt(complex(1 + x, y));
      O[...] = complex(2 * atan2(re(a), re(b)), asinh(im(conj(b) * a)))
  - name: complex_asinh
    doc: The inverse hyperbolic sine of a complex number.
    def: O[...] = -times_i(complex_asin(times_i(X[...])))
  - name: complex_acosh
    doc: The inverse hyperbolic cosine of a complex number.
    def: >-
      x = re(X[...]); y = im(X[...]); a = sqrt(complex(x - 1, y)); b = sqrt(complex(x + 1, y));
      O[...] = complex(asinh(re(conj(a) * b)), 2 * atan2(im(a), re(b)))
  - name: complex_atanh
    doc: The inverse hyperbolic tangent of a complex number.
    def: d = log1p(X[...]) - log1p(-X[...]); O[...] = complex(re(d) / 2, im(d) / 2)
  - name: complex_atan
    doc: The inverse tangent of a complex number.
    def: O[...] = -times_i(complex_atanh(times_i(X[...])))
  - name: complex_sign
    doc: A complex number over its magnitude, or 0.
    def: size = abs(X[...]); O[...] = select(size == 0, X[...], complex(re(X[...]) / size, im(X[...]) / size))
