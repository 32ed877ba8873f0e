;;; Arithmetic, number by number, with IEEE's NaN and infinities in place of errors.
;;; In these files, %name is the operator that a form calls name, and a plain name is Lisp's own.
;;; Outside SBCL, NaN and the infinities are keywords, on which arithmetic is an error.

(defmacro without-traps (&body body)
  #+sbcl `(sb-int:with-float-traps-masked (:overflow :invalid :divide-by-zero) ,@body)
  #-sbcl `(#+clisp ext:without-floating-point-underflow #-clisp progn ,@body))

(defparameter inf #+sbcl sb-ext:double-float-positive-infinity #-sbcl :inf)

(defparameter -inf #+sbcl (- inf) #-sbcl :-inf)

(defparameter nan #+sbcl (without-traps (- inf inf)) #-sbcl :nan)

(defun nanp (x)
  #+sbcl (and (floatp x) (sb-ext:float-nan-p x))
  #-sbcl (eq x nan))

(defun comparable (x)
  #+sbcl x
  #-sbcl (case x (:inf most-positive-double-float) (:-inf most-negative-double-float) (t x)))

(defun finitep (x)
  (and (not (nanp x)) (< (comparable -inf) (comparable x) (comparable inf))))

(defun double (x)
  (if (realp x)
      (float x 1d0)
      (ecase x ((nil) 0d0) ((t) 1d0) ((inf :inf) inf) ((-inf :-inf) -inf) ((nan :nan) nan))))

(defun below (a b)
  (and (not (nanp a)) (not (nanp b)) (< (comparable a) (comparable b))))

(defun same (a b)
  (and (not (nanp a)) (not (nanp b)) (= (comparable a) (comparable b))))

(defun on-numbers (f &rest arrays)
  "F on each place. Whole numbers become floats when they meet one."
  (apply #'each
         (lambda (&rest xs) (apply f (if (some #'floatp xs) (mapcar #'double xs) xs)))
         arrays))

(defun on-floats (f &rest arrays)
  "F on each place. NaN stays NaN, and what would be complex becomes NaN."
  (apply #'each
         (lambda (&rest xs)
           (let ((y (if (some #'nanp xs) nan (apply f (mapcar #'double xs)))))
             (if (complexp y) nan y)))
         arrays))

(defun %+ (&rest arrays) (apply #'on-numbers #'+ arrays))

(defun %- (&rest arrays) (apply #'on-numbers #'- arrays))

(defun %* (&rest arrays) (apply #'on-numbers #'* arrays))

(defun %/ (&rest arrays) (apply #'on-floats #'/ arrays))

(defun %times (a b)
  "The chain rule's product, in which 0 absorbs infinity and NaN."
  (on-numbers (lambda (a b) (if (and (nanp (* a b)) (or (same a 0) (same b 0))) 0d0 (* a b))) a b))

(defun power (a b)
  (cond ((or (same b 0) (same a 1)) 1d0)
        ((or (nanp a) (nanp b)) nan)
        ((not (finitep b))
         (cond ((= a -1) 1d0) ((eq (> (abs a) 1) (> b 0)) inf) (t 0d0)))
        ((plusp (float-sign a)) (expt a b))
        ((= b (floor b)) (* (if (oddp (floor b)) -1 1) (expt (- a) b)))
        ((or (zerop a) (same a -inf)) (expt (- a) b))
        (t nan)))

(defun %expt (a b) (each (lambda (a b) (power (double a) (double b))) a b))

(defun %fmod (a b)
  (on-floats (lambda (a b)
               (cond ((or (zerop b) (not (finitep a))) nan)
                     ((finitep b) (float-sign a (double (rem (rational a) (rational b)))))
                     (t a)))
             a b))

(defun %floor-divide (a b) (each (lambda (a b) (if (zerop b) 0 (floor a b))) a b))

(defun %abs (x) (on-numbers #'abs x))

(defun larger (a b) (if (or (nanp a) (below b a)) a b))

(defun smaller (a b) (if (or (nanp a) (below a b)) a b))

(defun %maximum (a b) (on-numbers #'larger a b))

(defun %minimum (a b) (on-numbers #'smaller a b))

(defun %relu (x) (%maximum x 0))

(defun %sqrt (x) (on-floats #'sqrt x))

(defun %exp (x) (on-floats #'exp x))

(defun %expm1 (x)
  (on-floats (lambda (x) (if (< (abs x) 1) (* 2 (exp (/ x 2)) (sinh (/ x 2))) (- (exp x) 1))) x))

(defun %log (x) (on-floats (lambda (x) (if (zerop x) -inf (log x))) x))

(defun %log1p (x)
  (on-floats (lambda (x) (if (< 1d-300 (abs x) 0.5d0) (* 2 (atanh (/ x (+ 2 x))))
                             (if (< (abs x) 0.5d0) x (%log (+ 1 x)))))
             x))

(defun logarithm (x base)
  "It is exact at the powers of BASE."
  (let ((y (/ (%log x) (log base))))
    (if (and (finitep y) (= x (expt base (fround y)))) (fround y) y)))

(defun %log2 (x) (on-floats (lambda (x) (logarithm x 2d0)) x))

(defun %log10 (x) (on-floats (lambda (x) (logarithm x 10d0)) x))

(defun %logaddexp (a b)
  (on-floats (lambda (a b)
               (+ (max a b) (if (= a b) (log 2d0) (%log1p (exp (- (abs (- a b))))))))
             a b))

(defun %sigmoid (x) (on-floats (lambda (x) (/ (+ 1 (exp (- x))))) x))

(defun %sin (x) (on-floats #'sin x))

(defun %cos (x) (on-floats #'cos x))

(defun %tan (x) (on-floats #'tan x))

(defun %asin (x) (on-floats (lambda (x) (if (<= -1 x 1) (asin x) nan)) x))

(defun %acos (x) (on-floats (lambda (x) (if (<= -1 x 1) (acos x) nan)) x))

(defun %atan (x) (on-floats #'atan x))

(defun %sinh (x) (on-floats #'sinh x))

(defun %cosh (x) (on-floats #'cosh x))

(defun %tanh (x) (on-floats #'tanh x))

(defun %asinh (x) (on-floats #'asinh x))

(defun %acosh (x) (on-floats (lambda (x) (if (<= 1 x) (acosh x) nan)) x))

(defun %atanh (x) (on-floats (lambda (x) (if (<= -1 x 1) (atanh x) nan)) x))

(defun %hypot (a b)
  (each (lambda (a b)
          (if (or (same (abs a) inf) (same (abs b) inf))
              inf
              (abs (complex (double a) (double b)))))
        a b))

(defun %atan2 (a b) (on-floats #'atan a b))

(defun %where (test a b)
  (each (lambda (test a b)
          (if (or (floatp a) (floatp b)) (double (if test a b)) (if test a b)))
        test a b))

(defun %signum (x) (each (lambda (x) (cond ((nanp x) x) ((zerop x) (abs x)) (t (signum x)))) x))

(defun rounded (f x)
  (on-floats (lambda (x) (if (finitep x) (float-sign x (double (funcall f x))) x)) x))

(defun %ffloor (x) (rounded #'floor x))

(defun %fround (x) (rounded #'round x))

(defun %< (a b) (on-numbers #'below a b))

(defun %<= (a b) (on-numbers (lambda (a b) (or (below a b) (same a b))) a b))

(defun %= (a b) (on-numbers #'same a b))

(defun %/= (a b) (on-numbers (complement #'same) a b))

(defun %and (a b) (each (lambda (a b) (and a b)) a b))

(defun %or (a b) (each (lambda (a b) (or a b)) a b))

(defun %not (x) (each #'not x))

(defun %logand (a b) (each #'logand a b))

(defun %hash (key index)
  "64 bits that look random: the number at INDEX in SplitMix64's sequence from KEY."
  (each (lambda (key index)
          (let ((bits (ldb (byte 64 0) (+ key (* (1+ index) #x9E3779B97F4A7C15)))))
            (loop for (shift multiplier) in '((30 #xBF58476D1CE4E5B9) (27 #x94D049BB133111EB) (31 1))
                  do (setf bits (ldb (byte 64 0) (* (logxor bits (ash bits (- shift))) multiplier))))
            (if (logbitp 63 bits) (- bits (ash 1 64)) bits)))
        key index))

(defun %stop-gradient (x) x)

(defun %slope-only (x) (each (constantly 0d0) x))

(defun %float64 (x) (each #'double x))

(defun %float32 (x)
  "Everything is computed in double floats."
  (each #'double x))

(defun %int64 (x)
  (each (lambda (x) (if (finitep (double x)) (truncate (if (realp x) x (double x))) (- (ash 1 63))))
        x))

(defun %bool (x) (each (lambda (x) (not (same (double x) 0))) x))
