; What the sweeps share: where an item lies in its chunk, and the log, which log.py lays out.

define internal i64 @locate_rank(i64 %item, ptr %probes, i64 %probe_count, i64 %start,
                                 i64 %first, i64 %gaps, i64 %side) alwaysinline {
  %rank = add i64 %first, %item
  %skipped = and i64 %rank, %gaps
  %spread = add i64 %rank, %skipped
  %origin = sub i64 %side, %start
  %place = add i64 %spread, %origin
  ret i64 %place
}

define internal i64 @locate_probe(i64 %item, ptr %probes, i64 %probe_count, i64 %start,
                                  i64 %first, i64 %gaps, i64 %side) alwaysinline {
  %block = udiv i64 %item, %probe_count
  %which = urem i64 %item, %probe_count
  %offset.at = getelementptr i32, ptr %probes, i64 %which
  %offset.32 = load i32, ptr %offset.at
  %offset = zext i32 %offset.32 to i64
  %origin = shl i64 %block, 16
  %place = add i64 %origin, %offset
  ret i64 %place
}

; Counts the wrong values of one vector, and records them while the log has room.
define internal void @note(ptr %log, ptr %tally, ptr %data, i64 %start, i64 %word,
                           ptr %due, ptr %seen, i64 %lanes) noinline {
entry:
  %origin = shl i64 %word, 1
  %start.value = shl i64 %start, 1
  %wrong.at = getelementptr i32, ptr %tally, i64 $WRONG
  %lowest.at = getelementptr i32, ptr %tally, i64 $NOT_LOWEST
  %highest.at = getelementptr i32, ptr %tally, i64 $HIGHEST
  %bits.at = getelementptr i32, ptr %tally, i64 $BITS
  br label %compare

compare:
  %lane = phi i64 [0, %entry], [%next, %advance]
  %expected.at = getelementptr i64, ptr %due, i64 %lane
  %actual.at = getelementptr i64, ptr %seen, i64 %lane
  %expected = load i64, ptr %expected.at
  %actual = load i64, ptr %actual.at
  %flips = xor i64 %expected, %actual
  %differs = icmp ne i64 %flips, 0
  br i1 %differs, label %count, label %advance

count:
  %place = add i64 %origin, %lane
  %place.32 = trunc i64 %place to i32
  %not.place = xor i32 %place.32, -1
  %wrong = load i32, ptr %wrong.at
  %wrong.new = add i32 %wrong, 1
  store i32 %wrong.new, ptr %wrong.at
  %lowest = load i32, ptr %lowest.at
  %lowest.new = call i32 @llvm.umax.i32(i32 %lowest, i32 %not.place)
  store i32 %lowest.new, ptr %lowest.at
  ; One call visits its items upward.
  store i32 %place.32, ptr %highest.at
  %flips.each = bitcast i64 %flips to <64 x i1>
  %flips.wide = zext <64 x i1> %flips.each to <64 x i32>
  %bits = load <64 x i32>, ptr %bits.at, align 4
  %bits.new = add <64 x i32> %bits, %flips.wide
  store <64 x i32> %bits.new, ptr %bits.at, align 4
  %may.ask = icmp ult i32 %wrong, $MAX_RECORDS
  br i1 %may.ask, label %ask, label %advance

ask:
  %number = atomicrmw add ptr %log, i32 1 monotonic
  %room = icmp ult i32 %number, $MAX_RECORDS
  br i1 %room, label %record, label %advance

record:
  %value.at = getelementptr i64, ptr %data, i64 %place
  %reread = load volatile i64, ptr %value.at
  %index = add i64 %start.value, %place
  %record.0 = insertelement <4 x i64> poison, i64 %index, i32 0
  %record.1 = insertelement <4 x i64> %record.0, i64 %expected, i32 1
  %record.2 = insertelement <4 x i64> %record.1, i64 %actual, i32 2
  %record.3 = insertelement <4 x i64> %record.2, i64 %reread, i32 3
  %records = getelementptr i64, ptr %log, i64 $RECORDS_AT
  %record.at = getelementptr <4 x i64>, ptr %records, i32 %number
  store <4 x i64> %record.3, ptr %record.at, align 8
  br label %advance

advance:
  %next = add i64 %lane, 1
  %more = icmp ult i64 %next, %lanes
  br i1 %more, label %compare, label %exit

exit:
  ret void
}

; Adds one call's tally to its chunk's.
define internal void @merge(ptr %log, i64 %slot, ptr %tally, i64 %verified) noinline {
entry:
  %verified.32 = trunc i64 %verified to i32
  %verified.at = getelementptr i32, ptr %tally, i64 $VERIFIED
  store i32 %verified.32, ptr %verified.at
  %tallies = getelementptr i64, ptr %log, i64 $TALLIES_AT
  %total = getelementptr [$TALLY_FIELDS x i32], ptr %tallies, i64 %slot
  br label %inspect

inspect:
  %field = phi i64 [0, %entry], [%next, %advance]
  %part.at = getelementptr i32, ptr %tally, i64 %field
  %total.at = getelementptr i32, ptr %total, i64 %field
  %part = load i32, ptr %part.at
  %empty = icmp eq i32 %part, 0
  br i1 %empty, label %advance, label %choose

choose:
  switch i64 %field, label %sum [i64 $NOT_LOWEST, label %most
                                 i64 $HIGHEST, label %most]

sum:
  atomicrmw add ptr %total.at, i32 %part monotonic
  br label %advance

most:
  atomicrmw umax ptr %total.at, i32 %part monotonic
  br label %advance

advance:
  %next = add i64 %field, 1
  %more = icmp ult i64 %next, $TALLY_FIELDS
  br i1 %more, label %inspect, label %exit

exit:
  ret void
}
