; The loop that runs a table of jobs, with any helper threads. runtime.py fills in the offsets.
;
; A job's function takes its slots and which part to do, and gives how many jobs to jump over.
; A shared job's parts are claimed, not assigned. A helper that the system has put aside
; therefore holds nobody up: the others do its part.

; Run from `first` until the budget is spent or a job has no function. Gives the job to run next.
define ptr @lead(ptr %control, ptr %first) nounwind {
entry:
  %budget.at = getelementptr i8, ptr %control, i64 $budget
  %spent.at = getelementptr i8, ptr %control, i64 $spent
  %parts.at = getelementptr i8, ptr %control, i64 $parts
  %least.at = getelementptr i8, ptr %control, i64 $least
  %ticket.at = getelementptr i8, ptr %control, i64 $ticket
  %job.at = getelementptr i8, ptr %control, i64 $job
  %done.at = getelementptr i8, ptr %control, i64 $done
  %budget = load i64, ptr %budget.at
  %parts = load i64, ptr %parts.at
  %least = load i64, ptr %least.at
  %helpers = sub i64 %parts, 1
  %several = icmp sgt i64 %parts, 1
  %mode = call i32 @enter(ptr %control)
  br label %next
next:
  %job = phi ptr [%first, %entry], [%following, %finished]
  %spent = phi i64 [0, %entry], [%more, %finished]
  %function = load ptr, ptr %job
  %none = icmp eq ptr %function, null
  %enough = icmp sge i64 %spent, %budget
  %stop = or i1 %none, %enough
  br i1 %stop, label %exit, label %choose
choose:
  %shared.at = getelementptr i8, ptr %job, i64 $job_shared
  %shared = load i64, ptr %shared.at
  %worth = icmp sge i64 %shared, %least
  %share = and i1 %worth, %several
  br i1 %share, label %together, label %alone
alone:
  %asked = call i64 @run(ptr %job, i64 0, i64 1)
  br label %finished
together:
  %old = load atomic i64, ptr %ticket.at monotonic, align 8
  %ticket = add i64 %old, 1
  store ptr %job, ptr %job.at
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
  %jump = phi i64 [%asked, %alone], [0, %wait]
  %cycles.at = getelementptr i8, ptr %job, i64 $job_cycles
  %cycles = load i64, ptr %cycles.at
  %more = add i64 %spent, %cycles
  %following = getelementptr [$job_bytes x i8], ptr %job, i64 %jump, i64 $job_bytes
  br label %next
exit:
  store i64 %spent, ptr %spent.at
  store atomic i64 -1, ptr %ticket.at release, align 8
  call void @leave(i32 %mode)
  ret ptr %job
}

; One thread's part of a job, which may itself be one share of a long kernel.
define internal i64 @run(ptr %job, i64 %part, i64 %parts) nounwind {
  %slots.at = getelementptr i8, ptr %job, i64 $job_slots
  %share.at = getelementptr i8, ptr %job, i64 $job_share
  %shares.at = getelementptr i8, ptr %job, i64 $job_shares
  %function = load ptr, ptr %job
  %slots = load ptr, ptr %slots.at
  %share = load i64, ptr %share.at
  %shares = load i64, ptr %shares.at
  %before = mul i64 %share, %parts
  %own = add i64 %before, %part
  %all = mul i64 %shares, %parts
  %jump = tail call i64 %function(ptr %slots, i64 %own, i64 %all)
  ret i64 %jump
}

define void @help(ptr %control, i64 %own) nounwind {
entry:
  %parts.at = getelementptr i8, ptr %control, i64 $parts
  %ticket.at = getelementptr i8, ptr %control, i64 $ticket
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
  %gone.at = getelementptr i8, ptr %control, i64 $gone
  %ignored = atomicrmw add ptr %gone.at, i64 1 release
  ret void
}

; Run each of `count` parts, from `first` on, that nobody has claimed for this ticket.
define internal void @work(ptr %control, i64 %ticket, i64 %first, i64 %count) nounwind {
entry:
  %parts.at = getelementptr i8, ptr %control, i64 $parts
  %shared.at = getelementptr i8, ptr %control, i64 $job
  %done.at = getelementptr i8, ptr %control, i64 $done
  %claims = getelementptr i8, ptr %control, i64 $claims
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
  %jump = call i64 @run(ptr %job, i64 %part, i64 %parts)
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
  %ignored = call i32 @$yielding()
  ret i64 %longer
}

; The job before a loop that may be done already. Its slots: where that is told, and the jump.
define i64 @skip(ptr %slots, i64 %part, i64 %parts) nounwind {
  %jump.at = getelementptr i64, ptr %slots, i64 1
  %done.at = load ptr, ptr %slots
  %done = load i1, ptr %done.at
  %jump = load i64, ptr %jump.at
  %chosen = select i1 %done, i64 %jump, i64 0
  ret i64 %chosen
}

; The job at the end of a loop. It moves the body's slots on, or after the last turn moves them back.
define i64 @turn(ptr %slots, i64 %part, i64 %parts) nounwind {
entry:
  %taken.at = getelementptr i64, ptr %slots, i64 1
  %flag.at = getelementptr i64, ptr %slots, i64 2
  %back.at = getelementptr i64, ptr %slots, i64 3
  %count.at = getelementptr i64, ptr %slots, i64 4
  %moves = getelementptr i64, ptr %slots, i64 5
  %turns = load i64, ptr %slots
  %before = load i64, ptr %taken.at
  %flag = load ptr, ptr %flag.at
  %back = load i64, ptr %back.at
  %count = load i64, ptr %count.at
  %taken = add i64 %before, 1
  %over = icmp sge i64 %taken, %turns
  %stops = icmp ne ptr %flag, null
  br i1 %stops, label %ask, label %decide
ask:
  %done = load i1, ptr %flag
  %either = or i1 %over, %done
  br label %decide
decide:
  %ends = phi i1 [%over, %entry], [%either, %ask]
  %undone = sub i64 0, %before
  %steps = select i1 %ends, i64 %undone, i64 1
  %kept = add i64 %before, %steps
  %jump = select i1 %ends, i64 0, i64 %back
  store i64 %kept, ptr %taken.at
  br label %next
next:
  %i = phi i64 [0, %decide], [%following, %move]
  %more = icmp slt i64 %i, %count
  br i1 %more, label %move, label %exit
move:
  %which.at = getelementptr [2 x i64], ptr %moves, i64 %i, i64 0
  %step.at = getelementptr [2 x i64], ptr %moves, i64 %i, i64 1
  %which = load i64, ptr %which.at
  %step = load i64, ptr %step.at
  %slot = getelementptr i64, ptr %slots, i64 %which
  %old = load i64, ptr %slot
  %change = mul i64 %step, %steps
  %new = add i64 %old, %change
  store i64 %new, ptr %slot
  %following = add i64 %i, 1
  br label %next
exit:
  ret i64 %jump
}

; The job that copies between the arena and a tape, once in each period.
define i64 @move(ptr %slots, i64 %part, i64 %parts) nounwind {
entry:
  %due.at = getelementptr i8, ptr %slots, i64 $move_due
  %due = load i64, ptr %due.at
  %left = sub i64 %due, 1
  store i64 %left, ptr %due.at
  %now = icmp eq i64 %left, 0
  br i1 %now, label %copy, label %exit
copy:
  %target.at = getelementptr i8, ptr %slots, i64 $move_target
  %steps.at = getelementptr i8, ptr %slots, i64 $move_source_step
  %size.at = getelementptr i8, ptr %slots, i64 $move_size
  %period.at = getelementptr i8, ptr %slots, i64 $move_period
  %source = load ptr, ptr %slots
  %target = load ptr, ptr %target.at
  %size = load i64, ptr %size.at
  %period = load i64, ptr %period.at
  %both = load <2 x i64>, ptr %slots, align 8
  %steps = load <2 x i64>, ptr %steps.at, align 8
  %moved = add <2 x i64> %both, %steps
  store <2 x i64> %moved, ptr %slots, align 8
  store i64 %period, ptr %due.at
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %source, i64 %size, i1 false)
  br label %exit
exit:
  ret i64 0
}

; Fisher and Yates's shuffle of 0 to count - 1, for each of some epochs that lie `length` apart.
; The words are those of NumPy's SFC64 in this `state`, one for each place. Drawing them here hides
; their time: NumPy's own draws take longer for each row than a small network does.
define void @shuffle(ptr %state, ptr %orders, i64 %count, i64 %length, i64 %epochs) nounwind {
entry:
  %b.at = getelementptr i64, ptr %state, i64 1
  %c.at = getelementptr i64, ptr %state, i64 2
  %n.at = getelementptr i64, ptr %state, i64 3
  %a.first = load i64, ptr %state
  %b.first = load i64, ptr %b.at
  %c.first = load i64, ptr %c.at
  %n.first = load i64, ptr %n.at
  br label %epoch
epoch:
  %done = phi i64 [0, %entry], [%done.next, %ended]
  %a.start = phi i64 [%a.first, %entry], [%a.next, %ended]
  %b.start = phi i64 [%b.first, %entry], [%b.next, %ended]
  %c.start = phi i64 [%c.first, %entry], [%c.next, %ended]
  %before = mul i64 %done, %length
  %n.start = add i64 %n.first, %before
  %order = getelementptr i64, ptr %orders, i64 %before
  br label %next
next:
  %i = phi i64 [0, %epoch], [%choices, %drawn]
  %a = phi i64 [%a.start, %epoch], [%a.next, %drawn]
  %b = phi i64 [%b.start, %epoch], [%b.next, %drawn]
  %c = phi i64 [%c.start, %epoch], [%c.next, %drawn]
  %n = add i64 %n.start, %i
  %sum = add i64 %a, %b
  %word = add i64 %sum, %n
  %shifted = lshr i64 %b, 11
  %a.next = xor i64 %b, %shifted
  %b.next = mul i64 %c, 9
  %turned = call i64 @llvm.fshl.i64(i64 %c, i64 %c, i64 24)
  %c.next = add i64 %turned, %word
  %choices = add i64 %i, 1
  %is_row = icmp slt i64 %i, %count
  br i1 %is_row, label %swap, label %drawn
swap:
  %wide = zext i64 %word to i128
  %range = zext i64 %choices to i128
  %scaled = mul i128 %wide, %range
  %high = lshr i128 %scaled, 64
  %chosen = trunc i128 %high to i64
  %here = getelementptr i64, ptr %order, i64 %i
  %there = getelementptr i64, ptr %order, i64 %chosen
  %displaced = load i64, ptr %there
  store i64 %displaced, ptr %here
  store i64 %i, ptr %there
  br label %drawn
drawn:
  %more = icmp slt i64 %choices, %length
  br i1 %more, label %next, label %ended
ended:
  %done.next = add i64 %done, 1
  %again = icmp slt i64 %done.next, %epochs
  br i1 %again, label %epoch, label %exit
exit:
  ret void
}

declare i64 @llvm.fshl.i64(i64, i64, i64)
declare i32 @$yielding()
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
