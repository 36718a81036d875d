; Fills and checks the words that a transfer carries: whole cache lines, then the words left over.
; Buffers start on a cache line. payload.py lays the tally out.

define internal <8 x i64> @line_at(i64 %word, i64 %key) alwaysinline {
  %value = shl i64 %word, 1
  %base = call <8 x i64> @splat8(i64 %value)
  %index = add <8 x i64> %base, <i64 0, i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 7>
  %keys = call <8 x i64> @splat8(i64 %key)
  %line = call <8 x i64> @pattern(<8 x i64> %index, <8 x i64> %keys)
  ret <8 x i64> %line
}

define internal i128 @word_at(i64 %word, i64 %key) alwaysinline {
  %line = call <8 x i64> @line_at(i64 %word, i64 %key)
  %words = bitcast <8 x i64> %line to <4 x i128>
  %first = extractelement <4 x i128> %words, i32 0
  ret i128 %first
}

define void @fill(ptr %arguments, i64 %begin, i64 %end) {
entry:
$fill_arguments
  %split = and i64 %end, -4
  br label %lines

lines:
  %line = phi i64 [%begin, %entry], [%line.next, %line.store]
  %line.more = icmp ult i64 %line, %split
  br i1 %line.more, label %line.store, label %words

; Past the cache, so that a device's read finds the data in memory.
line.store:
  %line.at = getelementptr i128, ptr %data, i64 %line
  %line.new = call <8 x i64> @line_at(i64 %line, i64 %key)
  store volatile <8 x i64> %line.new, ptr %line.at, align 64, !nontemporal !{i32 1}
  %line.next = add i64 %line, 4
  br label %lines

words:
  %word = phi i64 [%line, %lines], [%word.next, %word.store]
  %word.more = icmp ult i64 %word, %end
  br i1 %word.more, label %word.store, label %exit

word.store:
  %word.at = getelementptr i128, ptr %data, i64 %word
  %word.new = call i128 @word_at(i64 %word, i64 %key)
  store volatile i128 %word.new, ptr %word.at, align 16
  %word.next = add i64 %word, 1
  br label %words

exit:
  ret void
}

; Tallies the words of a stretch that may hold a wrong one.
define internal void @inspect(ptr %data, ptr %total, i64 %begin, i64 %end, i64 %key,
                              i64 %stale_key) noinline {
entry:
  br label %loop

loop:
  %word = phi i64 [%begin, %entry], [%next, %body]
  %tally = phi <3 x i32> [zeroinitializer, %entry], [%tally.new, %body]
  %first = phi i64 [-1, %entry], [%first.new, %body]
  %more = icmp ult i64 %word, %end
  br i1 %more, label %body, label %report

body:
  %at = getelementptr i128, ptr %data, i64 %word
  %seen = load volatile i128, ptr %at, align 16
  %due = call i128 @word_at(i64 %word, i64 %key)
  %stale = call i128 @word_at(i64 %word, i64 %stale_key)
  %wrong = icmp ne i128 %seen, %due
  %is.stale = icmp eq i128 %seen, %stale
  %is.zero = icmp eq i128 %seen, 0
  %kinds.1 = insertelement <3 x i1> splat (i1 true), i1 %is.stale, i32 1
  %kinds = insertelement <3 x i1> %kinds.1, i1 %is.zero, i32 2
  %counted = select i1 %wrong, <3 x i1> %kinds, <3 x i1> zeroinitializer
  %ones = zext <3 x i1> %counted to <3 x i32>
  %tally.new = add <3 x i32> %tally, %ones
  %place = select i1 %wrong, i64 %word, i64 -1
  %first.new = call i64 @llvm.umin.i64(i64 %first, i64 %place)
  %next = add i64 %word, 1
  br label %loop

report:
  %wrongs = extractelement <3 x i32> %tally, i32 0
  %stales = extractelement <3 x i32> %tally, i32 1
  %zeros = extractelement <3 x i32> %tally, i32 2
  call void @count(ptr %total, i64 $WRONG, i32 %wrongs)
  call void @count(ptr %total, i64 $UNTOUCHED, i32 %stales)
  call void @count(ptr %total, i64 $ZERO, i32 %zeros)
  %first.32 = trunc i64 %first to i32
  %not.first = xor i32 %first.32, -1
  %not.first.at = getelementptr i32, ptr %total, i64 $NOT_FIRST
  atomicrmw umax ptr %not.first.at, i32 %not.first monotonic
  ret void
}

define internal void @count(ptr %total, i64 %field, i32 %number) alwaysinline {
  %at = getelementptr i32, ptr %total, i64 %field
  atomicrmw add ptr %at, i32 %number monotonic
  ret void
}

define void @check(ptr %arguments, i64 %begin, i64 %end) {
entry:
$check_arguments
  %split = and i64 %end, -4
  br label %lines

lines:
  %line = phi i64 [%begin, %entry], [%line.next, %compare]
  %flips = phi <8 x i64> [zeroinitializer, %entry], [%flips.new, %compare]
  %line.more = icmp ult i64 %line, %split
  br i1 %line.more, label %compare, label %report

compare:
  %line.at = getelementptr i128, ptr %data, i64 %line
  %ahead = getelementptr i8, ptr %line.at, i64 2048
  call void @llvm.prefetch.p0(ptr %ahead, i32 0, i32 3, i32 1)
  %seen = load volatile <8 x i64>, ptr %line.at, align 64
  %due = call <8 x i64> @line_at(i64 %line, i64 %key)
  %differ = xor <8 x i64> %seen, %due
  %flips.new = or <8 x i64> %flips, %differ
  %line.next = add i64 %line, 4
  br label %lines

report:
  %any = call i64 @llvm.vector.reduce.or.v8i64(<8 x i64> %flips)
  %clean = icmp eq i64 %any, 0
  %from = select i1 %clean, i64 %line, i64 %begin
  call void @inspect(ptr %data, ptr %total, i64 %from, i64 %end, i64 %key, i64 %stale_key)
  %checked = sub i64 %end, %begin
  %checked.32 = trunc i64 %checked to i32
  call void @count(ptr %total, i64 $CHECKED, i32 %checked.32)
  ret void
}
