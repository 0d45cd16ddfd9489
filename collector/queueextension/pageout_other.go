//go:build !linux

package queueextension

func releasePages(string) {}
