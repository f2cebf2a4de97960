package watchdog

// schedule is a heap of leases, the one due first on top.
type schedule []*Lease

func (s *schedule) Len() int           { return len(*s) }
func (s *schedule) Less(i, j int) bool { return (*s)[i].due < (*s)[j].due }

func (s *schedule) Swap(i, j int) {
	leases := *s
	leases[i], leases[j] = leases[j], leases[i]
	leases[i].place, leases[j].place = i+1, j+1
}

func (s *schedule) Push(item any) {
	l := item.(*Lease)
	*s = append(*s, l)
	l.place = len(*s)
}

func (s *schedule) Pop() any {
	last := len(*s) - 1
	l := (*s)[last]
	(*s)[last], l.place = nil, 0
	*s = (*s)[:last]
	return l
}
