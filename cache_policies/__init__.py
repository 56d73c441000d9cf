"""What may be reused, and what is dropped.

question  what the last user message asks or says
scope     a hash of everything else that could change the answer; entries match only within one scope
entry     a cached answer, with its question, scope and basis
basis     what an answer rested on; opaque here, and judged by whoever made it
guard     a check that can refuse two similar questions as different
shelf     the vectors that are searched together: one scope's, or one owner's
"""
