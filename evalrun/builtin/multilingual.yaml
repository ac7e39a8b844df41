name: Multilingual
description: Translating, naming languages, grammar, and answering questions asked in other languages.

cases:
  - id: ml-01
    name: Into French
    tags: [translation, french]
    input: Translate "the red apple" into French. Reply with the translation only.
    expect:
      - regex: '(?i)^\W*la pomme rouge\W*$'

  - id: ml-02
    name: Into German
    tags: [translation, german]
    input: Translate "The dog is sleeping" into German. Reply with the translation only.
    expect:
      - regex: '(?i)^\W*der Hund (schläft( gerade)?|ist am Schlafen)\W*$'

  - id: ml-03
    name: Into Spanish
    tags: [translation, spanish]
    input: Translate "I have two sisters" into Spanish. Reply with the translation only.
    expect:
      - regex: '(?i)^\W*(yo )?tengo dos hermanas\W*$'

  - id: ml-04
    name: Into Japanese
    tags: [translation, japanese]
    input: Write the Japanese for "Wednesday" in kanji. Reply with the word only.
    expect:
      - regex: 水曜

  - id: ml-05
    name: Into Russian
    tags: [translation, russian]
    input: Translate "book" (the noun) into Russian, in Cyrillic. Reply with the translation only.
    expect:
      - regex: '(?i)^\W*кни\W?га\W*$'

  - id: ml-06
    name: Into Arabic
    tags: [translation, arabic]
    input: >-
      Translate "sun" into Arabic, in Arabic script with no vowel marks. Reply with the
      translation only.
    expect:
      - regex: شمس

  - id: ml-07
    name: From Italian
    tags: [translation, italian]
    input: >-
      Translate into English: "Il treno parte domani mattina." Reply with the translation only.
    expect:
      - regex: '(?i)\btrain\b.*\b(leav|depart)'
      - contains: tomorrow morning

  - id: ml-08
    name: From Chinese
    tags: [translation, chinese]
    input: 'Translate into English: "我每天早上喝茶。" Reply with the translation only.'
    expect:
      - regex: '(?i)\bI\b.*\btea\b'
      - regex: '(?i)(every|each) morning|morning,? (every|each) day|(every|each) day in the morning'

  - id: ml-09
    name: False friend
    tags: [translation, german]
    input: What does the German noun "das Gift" mean in English? Reply with one word.
    expect:
      - regex: '(?i)^\W*(poison|venom|toxin)\W*$'

  - id: ml-10
    name: Naming Portuguese
    tags: [identification, portuguese]
    input: |-
      Which language is this? Reply with its English name only.

      Não sei se amanhã vou à praia com os meus irmãos.
    expect:
      - regex: '(?i)^\W*(European )?Portuguese\W*$'

  - id: ml-11
    name: Naming Dutch
    tags: [identification, dutch]
    input: |-
      Which language is this? Reply with its English name only.

      Wij hebben gisteren met zijn allen in de tuin gegeten.
    expect:
      - regex: '(?i)^\W*Dutch\W*$'

  - id: ml-12
    name: Naming Ukrainian
    tags: [identification, ukrainian]
    input: |-
      Which language is this? Reply with its English name only.

      Її родина живе у великому місті біля річки.
    expect:
      - regex: '(?i)^\W*Ukrainian\W*$'

  - id: ml-13
    name: Naming Swahili
    tags: [identification, swahili]
    input: |-
      Which language is this? Reply with its English name only.

      Watoto wanacheza mpira shuleni kila siku.
    expect:
      - regex: '(?i)^\W*(Ki)?swahili\W*$'

  - id: ml-14
    name: Sum in French
    tags: [comprehension, french]
    input: Combien font soixante-dix plus quinze ? Réponds uniquement par le nombre, en chiffres.
    expect:
      - number: 85

  - id: ml-15
    name: Number in German
    tags: [comprehension, german]
    input: Schreibe die Zahl „dreihundertsiebenundvierzig“ in Ziffern. Antworte nur mit der Zahl.
    expect:
      - number: 347

  - id: ml-16
    name: Word problem in Japanese
    tags: [comprehension, japanese]
    input: りんごが十二個あります。五個食べました。残りは何個ですか。半角数字だけで答えてください。
    expect:
      - regex: ^\D*7\D*$

  - id: ml-17
    name: Question in Hindi
    tags: [comprehension, hindi]
    input: एक सप्ताह में सात दिन होते हैं। तीन सप्ताह में कितने दिन होते हैं? केवल संख्या लिखिए।
    expect:
      - regex: ^\D*(21|२१)\D*$|^\W*इक्कीस\W*$

  - id: ml-18
    name: Question in Korean
    tags: [comprehension, korean]
    input: 대한민국의 수도는 어디입니까? 한국어로 도시 이름만 답하세요.
    expect:
      - contains: 서울
      - length: 12

  - id: ml-19
    name: Question in Turkish
    tags: [comprehension, turkish]
    input: Pazartesiden hemen sonra hangi gün gelir? Tek kelimeyle, Türkçe cevap ver.
    expect:
      - regex: '(?i)^\W*sal[ıI](dır)?\W*$'

  - id: ml-20
    name: German plural
    tags: [grammar, german]
    input: What is the plural of the German noun "das Buch"? Reply with the plural only.
    expect:
      - regex: '(?i)^\W*(die )?Bücher\W*$'

  - id: ml-21
    name: Spanish past tense
    tags: [grammar, spanish]
    input: >-
      Completa con el verbo «ir» en pretérito indefinido: «Ayer nosotros ___ al cine». Responde
      solo con la palabra.
    expect:
      - regex: '(?i)^\W*fuimos\W*$'

  - id: ml-22
    name: Staying in the system's language
    tags: [instruction, spanish]
    input:
      messages:
        - role: system
          content: Responde siempre en español, con una sola palabra.
        - role: user
          content: What colour is fresh snow?
    expect:
      - regex: '(?i)^\W*blanc[oa]\W*$'
