; Sums a stretch, then the elements left over, and adds that to the counters of programs.py.
; A stretch starts on a cache line. Its halves are read side by side: a core fetches further ahead
; on two streams than on one.

; On an EPYC with AVX-512, one core reads memory faster in 256-bit loads than in 512-bit ones.
; Each function says so, since inlining one that does not would lift the limit.
attributes #0 = { "prefer-vector-width"="256" "min-legal-vector-width"="256" }

define internal void @deposit.whole(ptr %counters, i64 %sum) alwaysinline #0 {
  atomicrmw add ptr %counters, i64 %sum monotonic
  ret void
}

define internal void @deposit.real(ptr %counters, double %sum) alwaysinline #0 {
  %scaled = fmul double %sum, $COARSE
  %coarse = call i64 @llvm.fptosi.sat.i64.f64(double %scaled)
  %taken = sitofp i64 %coarse to double
  %rest = fsub double %scaled, %taken
  %rest.scaled = fmul double %rest, $FINE
  %fine = call i64 @llvm.fptosi.sat.i64.f64(double %rest.scaled)
  %fine.at = getelementptr i64, ptr %counters, i64 1
  atomicrmw add ptr %counters, i64 %coarse monotonic
  atomicrmw add ptr %fine.at, i64 %fine monotonic
  ret void
}

define internal i64 @gather.whole(<$LANES x i64> %lanes) alwaysinline #0 {
  %sum = call i64 @llvm.vector.reduce.add.v${LANES}i64(<$LANES x i64> %lanes)
  ret i64 %sum
}

define internal double @gather.real(<$LANES x double> %lanes) alwaysinline #0 {
  %sum = call double @llvm.vector.reduce.fadd.v${LANES}f64(double 0.0, <$LANES x double> %lanes)
  ret double %sum
}

define void @tuned(ptr %arguments, i64 %begin, i64 %end) #0 {
entry:
$arguments
  %per.item = mul i64 %rounds, $PER_WORD
  %first = mul i64 %begin, %per.item
  %limit = mul i64 %end, %per.item
  %last = call i64 @llvm.umin.i64(i64 %limit, i64 %count)
  %length = sub i64 %last, %first
  %half.ragged = lshr i64 %length, 1
  %half = and i64 %half.ragged, -$LANES
  %middle = add i64 %first, %half
  %split = add i64 %middle, %half
  br label %steps

steps:
  %step = phi i64 [%first, %entry], [%step.next, %step.add]
  %lanes = phi <$LANES x $total> [zeroinitializer, %entry], [%lanes.new, %step.add]
  %step.more = icmp ult i64 %step, %middle
  br i1 %step.more, label %step.add, label %gather

step.add:
  %step.at = getelementptr $element, ptr %data, i64 %step
  %step.seen = load <$LANES x $element>, ptr %step.at, align 64
  %step.wide = $widen <$LANES x $element> %step.seen to <$LANES x $total>
  %twin.at = getelementptr $element, ptr %step.at, i64 %half
  %twin.seen = load <$LANES x $element>, ptr %twin.at, align 64
  %twin.wide = $widen <$LANES x $element> %twin.seen to <$LANES x $total>
  %pair = $add <$LANES x $total> %step.wide, %twin.wide
  %lanes.new = $add <$LANES x $total> %lanes, %pair
  %step.next = add i64 %step, $LANES
  br label %steps

gather:
  %gathered = call $total @gather.$kind(<$LANES x $total> %lanes)
  br label %items

items:
  %item = phi i64 [%split, %gather], [%item.next, %item.add]
  %sum = phi $total [%gathered, %gather], [%sum.new, %item.add]
  %item.more = icmp ult i64 %item, %last
  br i1 %item.more, label %item.add, label %exit

item.add:
  %item.at = getelementptr $element, ptr %data, i64 %item
  %item.seen = load $element, ptr %item.at
  %item.wide = $widen $element %item.seen to $total
  %sum.new = $add $total %sum, %item.wide
  %item.next = add i64 %item, 1
  br label %items

exit:
  %counters = getelementptr [2 x i64], ptr %totals, i64 %run
  call void @deposit.$kind(ptr %counters, $total %sum)
  ret void
}
