package getorlock

import (
	"encoding/binary"
	"strings"
	"testing"
)

func FuzzParseEntry(f *testing.F) {
	header := entryStart + "V\x00\x00\x00\x00\x00\x01\xff\xff\xff\xff\xff\xffL\x01\x00\x00\x00\x00\x00\x0212345678"
	for _, seed := range []string{"", entryStart, header[:31], header, header + "value", "\xc1R\x02" + header[3:]} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		e := parseEntry(s)
		if len(s) < headerBytes || !strings.HasPrefix(s, entryStart) {
			if e != (entry{}) {
				t.Fatalf("%q is no entry, but was read as %+v", s, e)
			}
			return
		}
		millis := func(n int64) string { return string(binary.BigEndian.AppendUint64(nil, uint64(n))[2:]) }
		again := entryStart + string([]byte{e.kind}) + millis(e.written) + millis(e.freshUntil) +
			string([]byte{e.lease, s[17]}) + millis(e.leaseUntil) + e.token + e.payload
		if again != s {
			t.Fatalf("%q was read as %+v", s, e)
		}
	})
}
