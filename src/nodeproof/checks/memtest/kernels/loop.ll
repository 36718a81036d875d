; One of a sweep's two loops. Loads and stores are volatile, so the optimiser must keep each.
$loop:
  %$loop.item = phi i64 [$begin, %$before], [%$loop.next, %$loop.advance]
  %$loop.more = icmp ult i64 %$loop.item, $end
  br i1 %$loop.more, label %$loop.body, label %$after

$loop.body:
  %$loop.place = call i64 @$locate(i64 %$loop.item, ptr %probes, i64 %probe_count, i64 %start,
                                   i64 %first, i64 %gaps, i64 %side)
  %$loop.at = getelementptr <2 x i64>, ptr %data, i64 %$loop.place
  %$loop.word = add i64 %start, %$loop.place
  %$loop.value = shl i64 %$loop.word, 1
  %$loop.base = call $vector @splat$lanes(i64 %$loop.value)
  %$loop.index = add $vector %$loop.base, $lane_numbers
  %$loop.key = call $vector @splat$lanes(i64 %key)
  br i1 $verifies, label %$loop.verify, label %$loop.verified

$loop.verify:
  %$loop.ahead = getelementptr i8, ptr %$loop.at, i64 $prefetch_bytes
  call void @llvm.prefetch.p0(ptr %$loop.ahead, i32 0, i32 3, i32 1)
  %$loop.seen = load volatile $vector, ptr %$loop.at, align $bytes
  %$loop.expect = call $vector @splat$lanes(i64 %expect)
  %$loop.due = call $vector @pattern$lanes($vector %$loop.index, $vector %$loop.key,
                                           $vector %$loop.expect)
  %$loop.flips = xor $vector %$loop.seen, %$loop.due
  %$loop.any = call i64 @llvm.vector.reduce.or.v${lanes}i64($vector %$loop.flips)
  %$loop.wrong = icmp ne i64 %$loop.any, 0
  br i1 %$loop.wrong, label %$loop.note, label %$loop.verified,
      !prof !{!"branch_weights", i32 1, i32 100000}

$loop.note:
  store $vector %$loop.seen, ptr %seen.at
  store $vector %$loop.due, ptr %due.at
  call void @note(ptr %log, ptr %tally, ptr %data, i64 %start, i64 %$loop.place,
                  ptr %due.at, ptr %seen.at, i64 $lanes)
  br label %$loop.verified

$loop.verified:
  br i1 $writes, label %$loop.store, label %$loop.advance

$loop.store:
  %$loop.write = call $vector @splat$lanes(i64 %write)
  %$loop.new = call $vector @pattern$lanes($vector %$loop.index, $vector %$loop.key,
                                           $vector %$loop.write)
  store volatile $vector %$loop.new, ptr %$loop.at, align $bytes$store_hint
  br label %$loop.advance

$loop.advance:
  %$loop.next = add i64 %$loop.item, $words
  br label %$loop
