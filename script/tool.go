package script

// ToolError is an error that a [Tool] means the script to see. The script gets
// Message, and nothing of any error that wraps this one.
type ToolError struct{ Message string }

func (e *ToolError) Error() string { return e.Message }

// ToolFailed is all that a script is told of any other error of a tool.
const ToolFailed = "the tool failed"
