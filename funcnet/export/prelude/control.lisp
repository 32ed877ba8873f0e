;;; Loops, trees and arguments.

(defun stacked (states turns)
  "One row for each of STATES, and zeros for the turns that weren't taken."
  (let* ((rows (coerce states 'simple-vector))
         (shape (shape-of (first states)))
         (n (size-of shape)))
    (tabulate (cons (1+ turns) shape)
              (lambda (i)
                (if (< (floor i n) (length rows))
                    (at (svref rows (floor i n)) (mod i n))
                    (zero-like (first states)))))))

(defun run-loop (f start tables turns tape done)
  "The last states, and then a tape for each state whose position is in TAPE."
  (let* ((several (consp start))
         (states (if several start (list start)))
         (history (list (picked states tape))))
    (dotimes (turn turns)
      (when (funcall done states) (return))
      (let ((new (apply f (append states (mapcar (lambda (x) (%slice x turn)) tables)))))
        (setf states (if several new (list new)))
        (when tape (push (picked states tape) history))))
    (if (or several tape)
        (append states
                (loop for i below (length tape)
                      collect (stacked (reverse (mapcar (lambda (x) (nth i x)) history)) turns)))
        (first states))))

(defun %fold (f start &rest arguments)
  (let* ((options (member-if #'keywordp arguments))
         (tables (ldiff arguments options))
         (turns (or (getf options :turns) (array-dimension (first tables) 0))))
    (run-loop f start tables turns (getf options :tape) (constantly nil))))

(defun %scan (f start &rest arguments)
  (%slice (second (apply #'%fold f start (append arguments '(:tape (0))))) '(1 nil)))

(defun %until (f start &key turns tape)
  (run-loop f start '() turns tape (lambda (states) (first (last states)))))

(defun %require (truth &key turns reason)
  (each (lambda (x)
          (cond (x)
                (reason (error "A check failed: ~a." reason))
                (t (error "Expected a loop to be done within ~a turns, but it isn't." turns))))
        truth))

(defun %text (&rest parts)
  (format nil "~{~a~}" (mapcar (lambda (x) (if (integerp x) (code-char x) x)) parts)))

(defun %dict (&rest keys-and-values)
  (loop for (key value) on keys-and-values by #'cddr collect (cons key value)))

(defun %entry (table key)
  "TABLE is an association list or a hash table."
  (multiple-value-bind (value found)
      (if (hash-table-p table)
          (gethash key table)
          (let ((pair (assoc key table :test #'equal))) (values (cdr pair) pair)))
    (if found value (error "Expected the key ~s, but it is missing." key))))

(defun nested-shape (x)
  (if (and (typep x 'sequence) (plusp (length x)))
      (cons (length x) (nested-shape (elt x 0)))
      (shape-of x)))

(defun flattened (x shape)
  "The numbers in X, which is an array of SHAPE, or lists or vectors nested like one."
  (cond ((and (equal (shape-of x) shape) (not (consp x)))
         (coerce (%reshape x (list (size-of shape))) 'list))
        ((and shape (typep x 'sequence) (= (length x) (first shape)))
         (loop for row in (coerce x 'list) nconc (flattened row (rest shape))))
        (t (error "Expected the shape ~:a, but got ~:a." shape (nested-shape x)))))

(defun checked (x shape &optional (kind :float))
  (let ((numbers (coerce (flattened x shape) 'simple-vector)))
    (tabulate shape
              (lambda (i)
                (let ((y (svref numbers i)))
                  (ecase kind
                    (:float (float y 1d0))
                    (:int (coerce y 'integer))
                    (:bool (if (realp y) (/= y 0) (coerce y 'boolean)))))))))

(defun of-length (x n)
  (assert (= (length x) n) () "Expected ~a items, but got ~a." n (length x))
  x)
