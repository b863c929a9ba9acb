# How Ellie's prompts group into themes. DAIC-WOZ has no official grouping: this one is
# model-labelled. To use your own, edit a copy and name it in the corpus's `prompts` option.
#
# A theme opens at one of its tags or questions, runs on through back-channels and follow-ups
# (its own and the general ones), and closes at any other prompt. A question may have a preamble.
# Letter case, punctuation and small typos do not matter.
themes:
  doing-today:
    tags: [how_doingV]
    questions: [how are you doing today]
  argued-someone:
    tags: [last_argument]
    questions: [when was the last time you argued with someone]
    follow_ups: [what was it about]
  advice-yourself:
    tags: [advice_back]
    questions:
      - what advice would you give yourself ten or twenty years ago
      - what advice would you give to yourself ten or twenty years ago
  most-proud:
    tags: [Ellie17Dec2012_08]
    questions: [what are you most proud of in your life, what are you most proud of]
  controlling-temper:
    tags: [control_temper]
    questions: [how are you at controlling your temper]
    follow_ups: [has that gotten you in trouble]
  last-happy:
    tags: [happy_lasttime]
    questions: [the last time you felt really happy]
  easy-sleep:
    tags: [easy_sleep]
    questions: [how easy is it for you to get a good night's sleep]
    follow_ups: [what are you like when you don't sleep well]
  friend-describe:
    tags: [BF_describe]
    questions: [how would your best friend describe you]
  dream-job:
    tags: [dream_job, job_virtually]
    questions: [what's your dream job, what is your dream job]
  study-school:
    tags: [study]
    questions: [what did you study at school, what'd you study at school]
    follow_ups: [are you still doing that, are you still working in that]
  travel-lot:
    tags: [travel_shoes]
    questions: [do you travel a lot]
    follow_ups:
      - what do you enjoy about traveling
      - i'd love to hear about one of your trips
  diagnosed-depression:
    tags: [depression_diagnosed]
    questions: [have you been diagnosed with depression]
    follow_ups:
      - how long ago were you diagnosed
      - what got you to seek help
      - what were your symptoms
      - do you still go to therapy now
      - do you feel like therapy is useful
      - why did you stop

follow_ups:
  - are you happy you did that
  - can you give me an example of that
  - can you tell me about that
  - can you tell me more about that
  - could you have done anything to avoid it
  - could you say a little more about that
  - do you feel that way often
  - how close are you to them
  - how did you decide to do that
  - how did you feel in that moment
  - how do you know them
  - how hard is that
  - like what
  - tell me about that
  - tell me more about that
  - what made you decide to do that
  - when was the last time that happened
  - why

back_channels: [
  and, aw, awesome, cool, hmm, i see, i see what you mean, i understand, i'm sorry,
  i'm sorry to hear that, laughter, mhm, mm, nice, oh, oh my gosh, oh no, okay, really, right, so,
  that makes sense, that sounds interesting, that sucks, that's good, that's great,
  that's so good to hear, uh huh, uh oh, um, wow, yeah, yes,
]
