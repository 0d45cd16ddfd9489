package identifier

// NamedForWriting reports whether a tool's name says that it writes files or records, as write_file does.
func NamedForWriting(tool string) bool { return purposeOf(tool, 0) == keeps }
