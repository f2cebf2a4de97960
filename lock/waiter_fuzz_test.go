package lock

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/redislua/redislua/internal/mono"
)

func FuzzParseGrant(f *testing.F) {
	for _, details := range []string{"", "1 2", "1 2 3 4", "-1 0 a", "1 -1 a", "1 4096 a", "1 0 !", "1798897616000000 7 1vv"} {
		f.Add(details, uint64(1798897616000000), uint16(7), int64(12345))
	}
	f.Fuzz(func(t *testing.T, details string, fence uint64, segment uint16, stamp int64) {
		if _, segment, _, ok := parseGrant(details); ok && (segment < 0 || segment >= maxSegments) {
			t.Errorf("%q grants segment %d", details, segment)
		}
		segment %= maxSegments
		grant := fmt.Sprintf("%d %d %s", fence, segment, strconv.FormatInt(stamp, 32))
		gotFence, gotSegment, from, ok := parseGrant(grant)
		if !ok || gotFence != fence || gotSegment != int(segment) || from != mono.Time(stamp) {
			t.Errorf("%q reads as %d, %d, %d, %v", grant, gotFence, gotSegment, from, ok)
		}
		if _, _, _, ok := parseGrant(grant + " " + details); ok {
			t.Errorf("%q is accepted with %q after it", grant, details)
		}
	})
}
