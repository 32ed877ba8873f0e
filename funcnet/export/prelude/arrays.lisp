;;; Arrays, as NumPy has them. One with no axes is a plain number.

(defun shape-of (x) (if (arrayp x) (array-dimensions x) '()))

(defun at (x i) (if (arrayp x) (row-major-aref x i) x))

(defun size-of (shape) (reduce #'* shape))

(defun tabulate (shape f)
  (if shape
      (let ((result (make-array shape)))
        (dotimes (i (array-total-size result) result)
          (setf (row-major-aref result i) (funcall f i))))
      (values (funcall f 0))))

(defun strides-of (shape) (maplist (lambda (tail) (size-of (rest tail))) shape))

(defun offsets (shape strides &optional (start 0))
  "For each place in SHAPE, in order, where it lies in an array that has these STRIDES."
  (let ((found (make-array (size-of shape))) (i -1))
    (labels ((visit (shape strides offset)
               (if shape
                   (dotimes (k (first shape))
                     (visit (rest shape) (rest strides) (+ offset (* k (first strides)))))
                   (setf (svref found (incf i)) offset))))
      (visit shape strides start))
    found))

(defun gather (x shape from) (tabulate shape (lambda (i) (at x (svref from i)))))

(defun padded (items rank filler)
  (append (make-list (- rank (length items)) :initial-element filler) items))

(defun %broadcast (x shape)
  (let* ((own (padded (shape-of x) (length shape) 1))
         (strides (mapcar (lambda (n stride) (if (= n 1) 0 stride)) own (strides-of own))))
    (assert (every (lambda (n wanted) (member n (list 1 wanted))) own shape) ()
            "Expected shapes that broadcast, but got ~a and ~a." (shape-of x) shape)
    (if (equal (shape-of x) shape) x (gather x shape (offsets shape strides)))))

(defun each (f &rest arrays)
  "F on the numbers at each place. The arrays broadcast against each other."
  (if (notany #'arrayp arrays)
      (values (apply f arrays))
      (let* ((shapes (mapcar #'shape-of arrays))
             (rank (reduce #'max shapes :key #'length))
             (shape (apply #'mapcar (lambda (&rest ns) (or (find 1 ns :test #'/=) 1))
                           (mapcar (lambda (own) (padded own rank 1)) shapes)))
             (full (mapcar (lambda (x) (if (arrayp x) (%broadcast x shape) x)) arrays)))
        (tabulate shape (lambda (i) (apply f (mapcar (lambda (x) (at x i)) full)))))))

(defun %zeros (shape) (tabulate shape (constantly 0d0)))

(defun %ones (shape) (tabulate shape (constantly 1d0)))

(defun %arange (shape) (tabulate shape #'identity))

(defun %reshape (x shape) (tabulate shape (lambda (i) (at x i))))

(defun axes-of (x) (loop for axis below (length (shape-of x)) collect axis))

(defun picked (items axes) (mapcar (lambda (axis) (nth axis items)) axes))

(defun offsets-along (x axes)
  (offsets (picked (shape-of x) axes) (picked (strides-of (shape-of x)) axes)))

(defun %transpose (x &optional (axes (reverse (axes-of x))))
  (gather x (picked (shape-of x) axes) (offsets-along x axes)))

(defun region (shape ranges)
  "The shape and the offsets of a part of SHAPE. A range is t, a position, or (start stop step)."
  (let ((lengths '()) (strides '()) (offset 0))
    (loop for n in shape
          for stride in (strides-of shape)
          for range = (if ranges (pop ranges) t)
          do (if (integerp range)
                 (incf offset (* range stride))
                 (destructuring-bind (start stop &optional (by 1)) (if (consp range) range '(0 nil))
                   (incf offset (* start stride))
                   (push (max 0 (ceiling (- (or stop (if (plusp by) n -1)) start) by)) lengths)
                   (push (* by stride) strides))))
    (values (reverse lengths) (offsets (reverse lengths) (reverse strides) offset))))

(defun %slice (x &rest ranges) (multiple-value-call #'gather x (region (shape-of x) ranges)))

(defun %aref (x &rest positions) (apply #'%slice x positions))

(defun zero-like (x)
  (typecase (if (plusp (size-of (shape-of x))) (at x 0) 0d0) (integer 0) (symbol nil) (t 0d0)))

(defun add-up (shape pieces targets)
  "Zeros, with each piece added at its offsets."
  (let ((totals (make-array (size-of shape) :initial-element :none)))
    (loop for piece in pieces
          for places in targets
          do (dotimes (i (length places))
               (let ((old (svref totals (svref places i))) (new (at piece i)))
                 (setf (svref totals (svref places i))
                       (cond ((eq old :none) new) ((symbolp new) (or old new)) (t (+ old new)))))))
    (%reshape (substitute (zero-like (find :none totals :test-not #'eq)) :none totals) shape)))

(defun %place (shape &rest pieces-and-ranges)
  (loop for (piece ranges) on pieces-and-ranges by #'cddr
        collect piece into pieces
        collect (nth-value 1 (region shape ranges)) into targets
        finally (return (add-up shape pieces targets))))

(defun %concatenate (&rest arguments)
  (let* ((axis (or (second (member :axis arguments)) 0))
         (pieces (ldiff arguments (member :axis arguments)))
         (shape (copy-list (shape-of (first pieces))))
         (end 0))
    (setf (nth axis shape) (reduce #'+ pieces :key (lambda (x) (array-dimension x axis))))
    (flet ((next-places (x)
             (let ((range (list end (incf end (array-dimension x axis)))))
               (nth-value 1 (region shape (padded (list range) (1+ axis) t))))))
      (add-up shape pieces (mapcar #'next-places pieces)))))

(defun %vector (&rest numbers) (coerce numbers 'simple-vector))

(defun chosen-axes (x axis) (cond ((null axis) (axes-of x)) ((listp axis) axis) (t (list axis))))

(defun other-axes (x axes) (remove-if (lambda (axis) (member axis axes)) (axes-of x)))

(defun reduction (f empty x &key axis keepdims)
  (let* ((axes (chosen-axes x axis))
         (starts (offsets-along x (other-axes x axes)))
         (within (offsets-along x axes)))
    (tabulate (loop for n in (shape-of x)
                    for k from 0
                    if (not (member k axes)) collect n else if keepdims collect 1)
              (lambda (i)
                (if (plusp (length within))
                    (reduce f within :key (lambda (k) (at x (+ (svref starts i) k))))
                    empty)))))

(defun %sum (x &rest options) (apply #'reduction #'+ 0d0 x options))

(defun %max (x &rest options) (apply #'reduction (extreme #'larger #'%or) -inf x options))

(defun %min (x &rest options) (apply #'reduction (extreme #'smaller #'%and) inf x options))

(defun extreme (of-numbers of-truths)
  (lambda (a b) (funcall (if (symbolp a) of-truths of-numbers) a b)))

(defun along (f x axis)
  "X with each of its lines along AXIS replaced by F of that line, as a list."
  (let ((result (make-array (shape-of x))) (within (offsets-along x (list axis))))
    (loop for start across (offsets-along x (other-axes x (list axis)))
          do (map nil (lambda (k y) (setf (row-major-aref result (+ start k)) y))
                  within
                  (funcall f (map 'list (lambda (k) (at x (+ start k))) within))))
    result))

(defun %cumsum (x &key axis)
  (along (lambda (line) (let ((total 0)) (mapcar (lambda (y) (incf total y)) line))) x axis))

(defun shifted (x axis) (%- x (reduction #'larger -inf x :axis axis :keepdims t)))

(defun %softmax (x &key (axis (last (axes-of x))))
  (let ((powers (%exp (shifted x axis))))
    (%/ powers (%sum powers :axis axis :keepdims t))))

(defun %log-softmax (x &key (axis (last (axes-of x))))
  (let ((scores (shifted x axis)))
    (%- scores (%log (%sum (%exp scores) :axis axis :keepdims t)))))

(defun contraction (a left b right out)
  "LEFT, RIGHT and OUT have a letter for each axis. Those that OUT lacks are added up."
  (let ((inner (remove-if (lambda (letter) (find letter out)) left))
        (sizes (map 'list #'cons (concatenate 'string left right) (append (shape-of a) (shape-of b)))))
    (labels ((shape (letters) (map 'list (lambda (letter) (cdr (assoc letter sizes))) letters))
             (places (x own letters)
               (let ((strides (map 'list #'cons own (strides-of (shape-of x)))))
                 (offsets (shape letters)
                          (map 'list (lambda (k) (or (cdr (assoc k strides)) 0)) letters)))))
      (let ((a-starts (places a left out)) (a-terms (places a left inner))
            (b-starts (places b right out)) (b-terms (places b right inner)))
        (tabulate (shape out)
                  (lambda (i)
                    (let ((total (zero-like a)))
                      (dotimes (k (length a-terms) total)
                        (incf total (* (at a (+ (svref a-starts i) (svref a-terms k)))
                                       (at b (+ (svref b-starts i) (svref b-terms k)))))))))))))

(defun %einsum (formula a b)
  (let ((comma (position #\, formula)) (arrow (position #\- formula)))
    (contraction a (subseq formula 0 comma) b (subseq formula (1+ comma) arrow)
                 (subseq formula (+ arrow 2)))))

(defun %@ (a b)
  (let ((left (if (vectorp a) "k" "ik")) (right (if (vectorp b) "k" "kj")))
    (contraction a left b right (remove #\k (concatenate 'string left right)))))

(defun %dot (a b) (%@ a b))

(defun %position (x &key among label)
  (each (lambda (given)
          (let ((i (double given)) (least (if label 0 (- among))))
            (assert (and (finitep i) (= i (floor i)) (<= least i (1- among))) ()
                    "Expected a whole index from ~a to ~a, but got ~a." least (1- among) given)
            (mod (floor i) among)))
        x))

(defun row-offsets (positions row)
  (let ((n (size-of row)))
    (tabulate (list (* n (size-of (shape-of positions))))
              (lambda (i) (+ (* n (at positions (floor i n))) (mod i n))))))

(defun %take (table positions)
  (let ((row (rest (shape-of table))))
    (gather table (append (shape-of positions) row) (row-offsets positions row))))

(defun %put (table positions rows &key distinct)
  (declare (ignore distinct))
  (let* ((shape (shape-of table))
         (places (row-offsets positions (rest shape)))
         (new (tabulate shape (lambda (i) (at table i)))))
    (dotimes (i (length places) new)
      (setf (row-major-aref new (svref places i)) (at rows i)))))

(defun %scatter (rows positions shape)
  (add-up shape (list rows) (list (row-offsets positions (rest shape)))))

(defun sorts-before (a b) (or (below a b) (and (nanp b) (not (nanp a)))))

(defun %argsort (x)
  (along (lambda (line)
           (let ((pairs (loop for y in line for i from 0 collect (cons (if (realp y) y (double y)) i))))
             (mapcar #'cdr (stable-sort pairs #'sorts-before :key #'car))))
         x (1- (array-rank x))))

(defun %searchsorted (ordered wanted &key right)
  (let ((n (first (last (shape-of ordered))))
        (per-row (size-of (nthcdr (1- (array-rank ordered)) (shape-of wanted)))))
    (tabulate (shape-of wanted)
              (lambda (i)
                (let ((low 0) (high n) (start (* n (floor i per-row))) (x (at wanted i)))
                  (loop while (< low high)
                        do (let* ((middle (floor (+ low high) 2)) (y (at ordered (+ start middle))))
                             (if (if right (not (sorts-before x y)) (sorts-before y x))
                                 (setf low (1+ middle))
                                 (setf high middle))))
                  low)))))
