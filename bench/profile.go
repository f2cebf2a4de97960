package main

import (
	"errors"
	"os"
	"runtime"
	"runtime/pprof"
)

// profiled runs work, and writes the profiles that the options ask for.
func profiled(o options, work func() error) error {
	var err error
	if o.cpuProfile == "" {
		err = work()
	} else {
		err = writeFile(o.cpuProfile, func(file *os.File) error {
			if err := pprof.StartCPUProfile(file); err != nil {
				return err
			}
			defer pprof.StopCPUProfile()
			return work()
		})
	}
	if o.memProfile == "" {
		return err
	}
	runtime.GC() // the profile is only as recent as the last collection
	return errors.Join(err, writeFile(o.memProfile, func(file *os.File) error { return pprof.Lookup("allocs").WriteTo(file, 0) }))
}

func writeFile(path string, write func(*os.File) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
