package getorlock

// The stored layout; docs/scripts.md describes it.
const (
	entryStart  = "\xc1R\x01" // magic and version
	headerBytes = 32

	kindEmpty    = '-'
	kindValue    = 'V'
	kindPinned   = 'T' // a value with a TTL of its own, which does not slide
	kindNotFound = 'N'

	leaseLoading = 'L'
)

// An entry is what a GET found. Its zero value stands for a missing or unreadable one.
// Times are the server's, in Unix milliseconds.
type entry struct {
	kind       byte
	lease      byte
	written    int64
	freshUntil int64
	leaseUntil int64
	token      string
	payload    string
}

func parseEntry(s string) entry {
	if len(s) < headerBytes || s[:len(entryStart)] != entryStart {
		return entry{}
	}
	return entry{
		kind:       s[3],
		written:    uint48(s[4:10]),
		freshUntil: uint48(s[10:16]),
		lease:      s[16],
		leaseUntil: uint48(s[18:24]),
		token:      s[24:32],
		payload:    s[headerBytes:],
	}
}

func uint48(s string) int64 {
	return int64(s[0])<<40 | int64(s[1])<<32 | int64(s[2])<<24 | int64(s[3])<<16 | int64(s[4])<<8 | int64(s[5])
}

func (e *entry) hasValue() bool { return e.kind == kindValue || e.kind == kindPinned }

func (e *entry) fresh(now int64) bool {
	return (e.hasValue() || e.kind == kindNotFound) && now < e.freshUntil
}

// within reports whether the entry has a value that expired less than the given milliseconds ago, if at all.
func (e *entry) within(staleness, now int64) bool {
	return e.hasValue() && now < e.freshUntil+staleness
}
