; The loop that runs a program's kernels, step after step, with any helper threads.
;
; A job is three words: a kernel, its slots, and its cycles if threads may share it, or else 0.
; The control block's words, with those that threads contend for on cache lines of their own:
;   0-2 a bad position   3 jobs   4 their end   5 steps   6 parts   7 flush denormals?
;   8 ticket (-1: go home)   9 the shared job   10 helpers gone
;   16 parts done   24 + 8p the ticket of part p
;
; A shared job's parts are claimed, not assigned. A helper that the system has put aside
; therefore holds nobody up: the others do its part.

define void @lead(ptr %control) nounwind {
entry:
  %jobs.at = getelementptr i64, ptr %control, i64 3
  %end.at = getelementptr i64, ptr %control, i64 4
  %steps.at = getelementptr i64, ptr %control, i64 5
  %parts.at = getelementptr i64, ptr %control, i64 6
  %ticket.at = getelementptr i64, ptr %control, i64 8
  %shared.at = getelementptr i64, ptr %control, i64 9
  %done.at = getelementptr i64, ptr %control, i64 16
  %jobs = load ptr, ptr %jobs.at
  %end = load ptr, ptr %end.at
  %steps = load i64, ptr %steps.at
  %parts = load i64, ptr %parts.at
  %helpers = sub i64 %parts, 1
  %several = icmp sgt i64 %parts, 1
  %mode = call i32 @enter(ptr %control)
  br label %step
step:
  %count = phi i64 [0, %entry], [%counted, %stepped]
  br label %next
next:
  %job = phi ptr [%jobs, %step], [%following, %finished]
  %flag.at = getelementptr i64, ptr %job, i64 2
  %flag = load i64, ptr %flag.at
  %may = icmp ne i64 %flag, 0
  %share = and i1 %may, %several
  br i1 %share, label %together, label %alone
alone:
  %kernel = load ptr, ptr %job
  %slots.at = getelementptr i64, ptr %job, i64 1
  %slots = load ptr, ptr %slots.at
  call void %kernel(ptr %slots, i64 0, i64 1)
  br label %finished
together:
  %old = load atomic i64, ptr %ticket.at monotonic, align 8
  %ticket = add i64 %old, 1
  store ptr %job, ptr %shared.at
  store atomic i64 %ticket, ptr %ticket.at release, align 8
  call void @work(ptr %control, i64 %ticket, i64 0, i64 1)
  %all = mul i64 %ticket, %parts
  br label %wait
wait:
  %waited = phi i64 [0, %together], [%longer, %idle], [%longer, %steal]
  %done = load atomic i64, ptr %done.at acquire, align 8
  %complete = icmp eq i64 %done, %all
  br i1 %complete, label %finished, label %idle
idle:
  %longer = call i64 @rest(i64 %waited)
  %late = icmp eq i64 %waited, 32
  br i1 %late, label %steal, label %wait
steal:
  call void @work(ptr %control, i64 %ticket, i64 1, i64 %helpers)
  br label %wait
finished:
  %following = getelementptr i64, ptr %job, i64 3
  %more = icmp ne ptr %following, %end
  br i1 %more, label %next, label %stepped
stepped:
  %counted = add i64 %count, 1
  %again = icmp slt i64 %counted, %steps
  br i1 %again, label %step, label %exit
exit:
  store atomic i64 -1, ptr %ticket.at release, align 8
  call void @leave(i32 %mode)
  ret void
}

define void @help(ptr %control, i64 %own) nounwind {
entry:
  %parts.at = getelementptr i64, ptr %control, i64 6
  %ticket.at = getelementptr i64, ptr %control, i64 8
  %parts = load i64, ptr %parts.at
  %mode = call i32 @enter(ptr %control)
  br label %look
look:
  %seen = phi i64 [0, %entry], [%seen, %idle], [%ticket, %busy]
  %waited = phi i64 [0, %entry], [%longer, %idle], [0, %busy]
  %ticket = load atomic i64, ptr %ticket.at acquire, align 8
  %same = icmp eq i64 %ticket, %seen
  br i1 %same, label %idle, label %news
idle:
  %longer = call i64 @rest(i64 %waited)
  br label %look
news:
  %over = icmp slt i64 %ticket, 0
  br i1 %over, label %exit, label %busy
busy:
  call void @work(ptr %control, i64 %ticket, i64 %own, i64 1)
  br label %look
exit:
  call void @leave(i32 %mode)
  %gone.at = getelementptr i64, ptr %control, i64 10
  %ignored = atomicrmw add ptr %gone.at, i64 1 release
  ret void
}

; Run each of `count` parts, from `first` on, that nobody has claimed for this ticket.
define internal void @work(ptr %control, i64 %ticket, i64 %first, i64 %count) nounwind {
entry:
  %parts.at = getelementptr i64, ptr %control, i64 6
  %shared.at = getelementptr i64, ptr %control, i64 9
  %done.at = getelementptr i64, ptr %control, i64 16
  %claims = getelementptr i64, ptr %control, i64 24
  %before = sub i64 %ticket, 1
  %stop = add i64 %first, %count
  br label %try
try:
  %part = phi i64 [%first, %entry], [%following, %tried]
  %claim = getelementptr [8 x i64], ptr %claims, i64 %part
  %result = cmpxchg ptr %claim, i64 %before, i64 %ticket acq_rel acquire
  %won = extractvalue {i64, i1} %result, 1
  br i1 %won, label %run, label %tried
run:
  %parts = load i64, ptr %parts.at
  %job = load ptr, ptr %shared.at
  %kernel = load ptr, ptr %job
  %slots.at = getelementptr i64, ptr %job, i64 1
  %slots = load ptr, ptr %slots.at
  call void %kernel(ptr %slots, i64 %part, i64 %parts)
  %ignored = atomicrmw add ptr %done.at, i64 1 release
  br label %tried
tried:
  %following = add i64 %part, 1
  %more = icmp slt i64 %following, %stop
  br i1 %more, label %try, label %exit
exit:
  ret void
}

; Spin for a moment; after that, give the core to whoever else wants it.
define internal i64 @rest(i64 %waited) nounwind {
entry:
  %brief = icmp slt i64 %waited, 400
  %longer = add i64 %waited, 1
  br i1 %brief, label %spin, label %yield
spin:
  call void @relax()
  ret i64 %longer
yield:
  %ignored = call i32 @sched_yield()
  ret i64 %longer
}

; A kernel that copies between the arena and a tape, once in each period.
; Its slots: from, to, bytes, how far each of the two moves on, steps until due, the period.
define void @move(ptr %slots, i64 %part, i64 %parts) nounwind {
entry:
  %due.at = getelementptr i64, ptr %slots, i64 5
  %due = load i64, ptr %due.at
  %left = sub i64 %due, 1
  store i64 %left, ptr %due.at
  %now = icmp eq i64 %left, 0
  br i1 %now, label %copy, label %exit
copy:
  %to.at = getelementptr i64, ptr %slots, i64 1
  %bytes.at = getelementptr i64, ptr %slots, i64 2
  %steps.at = getelementptr i64, ptr %slots, i64 3
  %period.at = getelementptr i64, ptr %slots, i64 6
  %from = load ptr, ptr %slots
  %to = load ptr, ptr %to.at
  %bytes = load i64, ptr %bytes.at
  %period = load i64, ptr %period.at
  %both = load <2 x i64>, ptr %slots, align 8
  %steps = load <2 x i64>, ptr %steps.at, align 8
  %moved = add <2 x i64> %both, %steps
  store <2 x i64> %moved, ptr %slots, align 8
  store i64 %period, ptr %due.at
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %bytes, i1 false)
  br label %exit
exit:
  ret void
}

; Fisher and Yates's shuffle of 0 to count - 1, over the random words that `order` holds at first.
; NumPy's own takes longer for each row than a small network does.
define void @shuffle(ptr %order, i64 %count) nounwind {
entry:
  br label %next
next:
  %i = phi i64 [0, %entry], [%choices, %next]
  %choices = add i64 %i, 1
  %here = getelementptr i64, ptr %order, i64 %i
  %word = load i64, ptr %here
  %wide = zext i64 %word to i128
  %range = zext i64 %choices to i128
  %scaled = mul i128 %wide, %range
  %high = lshr i128 %scaled, 64
  %chosen = trunc i128 %high to i64
  %there = getelementptr i64, ptr %order, i64 %chosen
  %displaced = load i64, ptr %there
  store i64 %displaced, ptr %here
  store i64 %i, ptr %there
  %more = icmp slt i64 %choices, %count
  br i1 %more, label %next, label %exit
exit:
  ret void
}

declare i32 @sched_yield()
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
