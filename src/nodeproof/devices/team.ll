; The loop of a host thread. It stays in machine code, so that hundreds of threads start a
; launch without queueing for Python's lock.

; A kernel, its arguments, its items, items per call, its NUMA node (-1: any), the next item.
; 128 bytes, so that threads on different launches share no cache line.
%Launch = type { ptr, ptr, i64, i64, i64, i64, [10 x i64] }
; The launches, and their count (-1: leave).
%Orders = type { ptr, i64 }

define void @serve(ptr %orders, ptr %barrier, ptr %wait, i64 %node) {
entry:
  br label %idle

idle:
  call i32 %wait(ptr %barrier)
  %launches = load volatile ptr, ptr %orders
  %count.at = getelementptr %Orders, ptr %orders, i64 0, i32 1
  %count = load volatile i64, ptr %count.at
  %leave = icmp slt i64 %count, 0
  br i1 %leave, label %exit, label %walk

walk:
  %number = phi i64 [0, %idle], [%following, %advance]
  %more = icmp slt i64 %number, %count
  br i1 %more, label %inspect, label %done

inspect:
  %launch = getelementptr %Launch, ptr %launches, i64 %number
  %arguments.at = getelementptr %Launch, ptr %launch, i64 0, i32 1
  %items.at = getelementptr %Launch, ptr %launch, i64 0, i32 2
  %grain.at = getelementptr %Launch, ptr %launch, i64 0, i32 3
  %home.at = getelementptr %Launch, ptr %launch, i64 0, i32 4
  %next.at = getelementptr %Launch, ptr %launch, i64 0, i32 5
  %kernel = load ptr, ptr %launch
  %arguments = load ptr, ptr %arguments.at
  %items = load i64, ptr %items.at
  %grain = load i64, ptr %grain.at
  %home = load i64, ptr %home.at
  %here = icmp eq i64 %home, %node
  %anywhere = icmp slt i64 %home, 0
  %ours = or i1 %here, %anywhere
  br i1 %ours, label %claim, label %advance

; Threads take work as they come free, so a slow or shared core holds nobody up.
claim:
  %begin = atomicrmw add ptr %next.at, i64 %grain monotonic
  %some = icmp ult i64 %begin, %items
  br i1 %some, label %work, label %advance

work:
  %limit = add i64 %begin, %grain
  %end = call i64 @llvm.umin.i64(i64 %limit, i64 %items)
  call void %kernel(ptr %arguments, i64 %begin, i64 %end)
  br label %claim

advance:
  %following = add i64 %number, 1
  br label %walk

done:
  call void @drain_stores()
  call i32 %wait(ptr %barrier)
  br label %idle

exit:
  ret void
}

; Writes to each 4 KiB page, so that the kernel backs it, on this thread's NUMA node.
define void @touch(ptr %arguments, i64 %begin, i64 %end) {
entry:
  %data = load ptr, ptr %arguments
  br label %loop

loop:
  %page = phi i64 [%begin, %entry], [%next, %loop]
  %at = getelementptr [4096 x i8], ptr %data, i64 %page
  store volatile i8 0, ptr %at
  %next = add i64 %page, 1
  %more = icmp ult i64 %next, %end
  br i1 %more, label %loop, label %exit

exit:
  ret void
}

define void @fence(ptr %arguments, i64 %begin, i64 %end) {
  call void @drain_stores()
  ret void
}
